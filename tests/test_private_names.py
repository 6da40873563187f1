"""Every name that we use and that its library does not promise to keep. Check this list whenever a version moves.

A key is `module:name`. The scan below finds names that start with an underscore, and imports from internal modules.
It cannot tell that a plain attribute is undocumented, so add such a name by hand.
"""

import ast
import functools
import pkgutil
import re

import pytest

from tests.support.tools import ROOT

_HANDLERS = "apache_beam.runners.portability.fn_api_runner.worker_handlers"
IMPORTABLE = {
    "apache_beam.internal.gcp.auth:get_service_credentials": "GCS gets the credentials that Beam's flags ask for.",
    "apache_beam.internal.pickler:dumps": "Dask's stages hold lambdas.",
    "apache_beam.io.aws.clients.client_options:get_client_kwargs": "S3 gets the settings of Beam's flags.",
    "apache_beam.io.filesystems:FileSystems._pipeline_options": "A worker needs the options of its job.",
    "apache_beam.options.pipeline_options:PipelineOptions._add_argparse_args": "It gives the names of Beam's flags.",
    "apache_beam.options.pipeline_options:_BeamArgumentParser": "It collects the names of Beam's flags.",
    "apache_beam.pvalue:AsSideInput._view_options": "Dask's tasks rebuild side inputs.",
    "apache_beam.runners.common:DoFnRunner": "Dask's tasks run DoFns.",
    "apache_beam.runners.common:DoFnSignature": "A DoFn with state or timers is refused on Dask.",
    "apache_beam.runners.common:Receiver": "Dask's tasks pass a DoFn's output on.",
    "apache_beam.runners.portability.flink_runner:FlinkJarJobServer": "The jar is checked before a launch.",
    "apache_beam.runners.portability.fn_api_runner:FnApiRunner": "Plain DirectRunner would download Prism.",
    f"{_HANDLERS}:FNAPI_RUNNER_CAPABILITIES": "Local workers tell the harness what their runner can do.",
    f"{_HANDLERS}:GrpcWorkerHandler": "The engine talks to workers that we have forked.",
    f"{_HANDLERS}:WorkerHandler.register_environment": "The engine is told of those workers.",
    "apache_beam.runners.worker.sdk_worker:SdkHarness": "It is the loop of a local worker.",
    "apache_beam.runners.worker.sdk_worker_main:main": "It is the loop of a worker in the pool.",
    "apache_beam.runners.worker.statesampler:StateSampler": "We replace it, so that a bundle ends without a wait.",
    "apache_beam.transforms.environments:Environment.register_urn": "Local workers are an environment of their own.",
    "apache_beam.transforms.sideinputs:SideInputMap": "Dask's tasks rebuild side inputs.",
    "apache_beam.typehints.decorators:IOTypeHints": "A transform of several collections has no type hint.",
    "apache_beam.typehints.row_type:RowTypeConstraint": "Rows with a schema are recognised by their type hint.",
    "apache_beam.typehints.schemas:named_fields_from_element_type": "It gives the fields of such rows.",
    "apache_beam.utils.subprocess_server:JavaHelper": "Java is looked for where Beam will look.",
    "apache_beam.utils.subprocess_server:JavaJarServer": "The jar is checked before a launch.",
    "fastavro._read_py:schemaless_reader": "Unlike the compiled reader, it stops at Python's recursion limit.",
    "grpc:server": "We replace it for a while, because Beam would listen on every interface.",
    "jieba:Tokenizer.gen_pfdict": "The dictionary is loaded without the cache file in the shared temp folder.",
    "numba.core.base:BaseContext.make_array": "An intrinsic takes the pointer out of an array.",
    "numba.core.cgutils:get_or_insert_function": "The prefetch calls a function of LLVM's.",
    "numba.core.cgutils:raw_memcpy": "An intrinsic copies bytes.",
    "numba.core.cgutils:voidptr_t": "The prefetch takes an untyped pointer.",
    "numba.core.codegen:CPUCodegen.magic_tuple": "Cached code is named for its processor.",
    "numba.core.codegen:CodeLibrary.has_dynamic_globals": "Code that holds an address must not be cached.",
    "numba.core.compiler:CompileResult._rebuild": "Our cache loads machine code.",
    "numba.core.compiler:CompileResult._reduce": "Our cache saves machine code.",
    "numba.core.compiler_lock:global_compiler_lock": "One thread at a time may load or compile.",
    "numba.core.cpu:CPUTargetOptions._nrt": "Kernels count no references, which would slow the matcher.",
    "numba.core.cpu:CPUTargetOptions.no_cfunc_wrapper": "Kernels compile sooner with no wrapper for C.",
    "numba.core.dispatcher:Dispatcher.add_overload": "Our cache gives a kernel its code.",
    "numba.core.dispatcher:Dispatcher.compile": "We replace it, to look in our cache first.",
    "numba.core.serialize:dumps": "Our cache saves machine code.",
    "re:_compiler": "A pattern's character classes are compiled into tables for the kernel.",
    "re:_constants": "They name the parts of a parsed pattern.",
    "re:_parser": "A pattern is parsed as Python parses it.",
    "rjieba:cut.__self__": "Local workers take over the engine that the import has built.",
    "tarfile:EOFHeaderError": "The end of a tar file is told from a damaged header.",
}
# These exist only on an instance, as text or as a file. The tests of their subjects reach them.
OTHERS = {
    "apache_beam:BeamSchema": "Rows that Beam has decoded are recognised by the name of their class.",
    "apache_beam:Pipeline.transforms_stack": "Dask's stages are made from the root of the graph.",
    "apache_beam:PipelineResult._job_id": "A job that was submitted to a job server is named.",
    "argparse:ArgumentParser._option_string_actions": "It holds the names of Beam's flags.",
    "distributed:KilledWorker.last_worker": "The message names the worker that died.",
    "jieba:Tokenizer.FREQ": "The dictionary is loaded without the cache file in the shared temp folder.",
    "jieba:Tokenizer.initialized": "The dictionary is loaded without that cache file.",
    "jieba:Tokenizer.total": "The dictionary is loaded without that cache file.",
    "jieba:dict.txt": "It has the frequencies of jieba's words, which its Rust engine does not tell.",
    "numba:CompileResult.entry_point": "Our cache answers as Numba's own `compile` does.",
    "numba:Dispatcher.overloads": "Our cache sees which code a kernel has.",
    "numba:Dispatcher.targetctx": "Our cache loads code into it.",
}
PRIVATE_NAMES = IMPORTABLE | OTHERS
# These are documented, in spite of their underscore.
DOCUMENTED = {"_asdict", "_exit", "_fields", "_make", "_replace"}
INTERNAL_MODULE = re.compile(
    r"numba\.core|.*\._|apache_beam\.(internal|typehints\.|runners\.(common|portability|worker)|utils\.subprocess_server)"
)


@functools.cache
def sources():
    paths = {
        path.resolve() for name in ("beam_pipeline", "runners", "transforms") for path in (ROOT / name).rglob("*.py")
    }
    return [path.read_text(encoding="utf-8") for path in paths]


@functools.cache
def all_nodes():
    return [node for source in sources() for node in ast.walk(ast.parse(source))]


def nodes(kind):
    return [node for node in all_nodes() if isinstance(node, kind)]


def words_of(name):
    return re.split("[.:]", name)


@pytest.mark.parametrize("name", IMPORTABLE)
def test_it_is_still_there(name):
    pkgutil.resolve_name(name)


def test_each_is_still_used():
    words = set(re.findall(r"\w+", "\n".join(sources())))
    assert [name for name in PRIVATE_NAMES if words_of(name)[-1] not in words] == []


def test_every_import_of_something_internal_is_listed():
    imported = {f"{node.module}.{one.name}" for node in nodes(ast.ImportFrom) for one in node.names}
    imported |= {one.name for node in nodes(ast.Import) for one in node.names}
    internal = {name for name in imported if INTERNAL_MODULE.match(name) and not name.startswith("beam_pipeline")}
    listed = [name.replace(":", ".") + "." for name in PRIVATE_NAMES]
    assert {name for name in internal if not any(one.startswith(name + ".") for one in listed)} == set()


def test_every_attribute_with_an_underscore_is_ours_or_listed():
    attributes = nodes(ast.Attribute)
    ours = {node.name for node in nodes(ast.FunctionDef)}
    ours |= {node.id for node in nodes(ast.Name) if isinstance(node.ctx, ast.Store)}
    ours |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"}
    private = {node.attr for node in attributes if re.match("_[^_]", node.attr)}
    assert private - ours - DOCUMENTED - {words_of(name)[-1] for name in PRIVATE_NAMES} == set()
