"""The script that Dataflow's Flex launcher runs, with the template's parameters as flags."""

import os
import runpy
import sys

if __name__ == "__main__":
    # An optional parameter that was left blank arrives as `--name=`.
    sys.argv = [flag for flag in sys.argv if flag.partition("=")[1:] != ("=", "")]
    image = os.environ.get("BEAM_PIPELINE_IMAGE")
    if image and not any(flag.startswith("--sdk_container_image") for flag in sys.argv):
        sys.argv += [f"--sdk_container_image={image}", "--sdk_location=container"]
    runpy.run_module("beam_pipeline", run_name="__main__")
