"""From a command's name to its function. A command imports only its own module, as some take seconds to import."""

from collections.abc import Callable

from beam_pipeline.cli.parser import Call


def handler_of(name: str) -> Callable[[Call], None]:
    match name.split():
        case ["tag" | "tokenize" | "vectorize"]:
            from beam_pipeline.cli.commands import jobs

            return {"tag": jobs.tag, "tokenize": jobs.tokenize, "vectorize": jobs.vectorize}[name]
        case ["audience" | "forget"]:
            from beam_pipeline.cli.commands import users

            return {"audience": users.print_audience, "forget": users.forget_users}[name]
        case ["keywords", action]:
            from beam_pipeline.cli.commands import keywords

            return {
                "import": keywords.import_table,
                "remove": keywords.remove_from_table,
                "export": keywords.export_table,
                "check": keywords.check_table,
            }[action]
        case ["explain"]:
            from beam_pipeline.cli.commands.explain import explain_text

            return explain_text
        case ["diff"]:
            from beam_pipeline.cli.commands.diff import print_diff

            return print_diff
        case ["profile"]:
            from beam_pipeline.cli.commands.profile import print_profile

            return print_profile
        case ["evaluate"]:
            from beam_pipeline.cli.commands.evaluate import evaluate

            return evaluate
        case ["dump"]:
            from beam_pipeline.cli.commands.dump import dump

            return dump
        case ["report" | "sample"]:
            from beam_pipeline.cli.commands import results

            return {"report": results.write_report, "sample": results.copy_sample}[name]
        case ["cluster", action]:
            from beam_pipeline.cli.commands import deploy

            return {"start": deploy.start, "stop": deploy.stop, "pool": deploy.pool}[action]
        case ["template", action]:
            from beam_pipeline.cli.commands import deploy

            return {"build": deploy.build_template, "metadata": deploy.print_metadata}[action]
    raise LookupError(f"The command {name!r} is in the table of flags, and has no function here.")
