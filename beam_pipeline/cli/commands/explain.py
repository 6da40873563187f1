"""`explain`."""

from beam_pipeline import sample
from beam_pipeline.cli.beam_flags import apply_beam_flags
from beam_pipeline.cli.output import print_notes, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import as_wrong_call, keyword_source
from beam_pipeline.jobs.wording import with_flags
from beam_pipeline.transforms.analysis.registry import build_analyzer
from beam_pipeline.transforms.records.spec import encoding_name
from beam_pipeline.transforms.tagging.explain import explain


def explain_text(call: Call) -> None:
    apply_beam_flags(call)
    flags = call.flags
    text = " ".join(flags.text)
    with as_wrong_call():
        analyzer = build_analyzer(flags.analyzer)
        encoding = encoding_name(flags.encoding)
    table = keyword_source(flags, flags.keywords or str(sample.KEYWORDS)).snapshot()
    print_notes(table.notes)
    folded, tokens, matches, losses = explain(text, table, analyzer, flags.match, encoding)
    lines = [] if flags.keywords else ["No --keywords: using the sample's."]
    lines += [f"Text     {text}", f"Folded   {folded}", f"Tokens   {' | '.join(tokens)}"]
    for keyword, title, category, start, end in matches:
        alias = f", a name of {title}" if title != keyword else ""
        lines.append(f"Match    {keyword} ({category}){alias}, at {start}-{end}: {text[start:end]}")
    if not matches:
        lines.append("No match" if losses else "No match: no keyword of the table is in the folded text.")
    for keyword, category, start, end, refusals in losses:
        lines.append(f"Lost     {keyword} ({category}), at {start}-{end}")
        lines += [f"         step {step}: {cause}. {with_flags(advice)}" for step, cause, advice in refusals]
    print("\n".join(map(printable, lines)))
