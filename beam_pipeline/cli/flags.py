"""Every command and its flags. The parser and the template's metadata are both made from this table."""

from dataclasses import dataclass, replace

from beam_pipeline.cli import mahout_flags
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.core.settings import Flag, flags_of
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Pruning, Weighting


@dataclass(frozen=True)
class Command:
    handler: str  # `module:function` in this package. Only the module of the command in hand is imported.
    help: str
    groups: dict[str, list[Flag]]
    operand: tuple[str, str, str] | None = None  # Its name, argparse's nargs, and its help.
    takes_beam_flags: bool = True

    @property
    def flags(self) -> list[Flag]:
        return [flag for group in self.groups.values() for flag in group]


CONFIG = Flag("config", "A TOML file whose keys are the names of flags. The command line wins", is_place=True)


def _switch(name: str, help: str) -> Flag:
    return Flag(name, help, False, bool)


(_ENCODING,) = flags_of(InputSpec, "encoding")
_INPUT = [
    Flag(
        "input",
        "A file, folder or glob, local or on hdfs://, s3://, gs://, oss://, cosn:// or obs://",
        repeats=True,
        is_place=True,
    ),
    *flags_of(InputSpec),
    Flag(
        "max_rejected", "Fail past this many rejects, such as 500 or 5%. Default: past both 1% and 100, or a whole file"
    ),
]
_ONLY_FOR_JOBS = ("id_field", "user_field", "time_field", "timezone", "time_format", "max_rejected")
_KEYWORDS_FLAG = Flag(
    "keywords", "A keyword file (TSV, CSV, JSON Lines, xlsx), or mongodb://host/database", is_place=True
)
_KEYWORD_DETAILS = [
    Flag("keywords_collection", "MongoDB collection of the keywords", "file_keyword"),
    Flag(
        "keywords_password",
        "Where MongoDB's password is: env:NAME, file:PATH or projects/PROJECT/secrets/NAME",
        is_place=True,
    ),
    Flag("keywords_encoding", "Encoding of a keyword file, user_dict and stop_words. Default: it is detected"),
    Flag("categories", "Names for the categories, such as 2=综艺,3=韩剧"),
    Flag("list_separator", "Cut the keyword table's keyword and category cells at this text, and at line breaks"),
]
_KEYWORDS = [_KEYWORDS_FLAG, *_KEYWORD_DETAILS]
_KEYWORD_FILE = Flag("input", "The keyword file")
_FILE_AND_DATABASE = [
    _KEYWORD_FILE,
    replace(_KEYWORDS_FLAG, help="mongodb://host/database"),
    *_KEYWORD_DETAILS,
    _ENCODING,
]
_ANALYZER, *_TOKEN_FILTERS = flags_of(TokenizerSettings)
_MATCH = Flag(
    "match",
    "names for file names; prose for documents and queries; titles for whole titles only",
    "names",
    choices=("names", "prose", "titles"),
)
_OUTPUT = Flag("output", "Folder for the result", is_place=True)
_OVERWRITE = _switch("overwrite", "Replace an earlier result, once the new one is whole")
_REPLACE_FILE = _switch("overwrite", "Replace the file")
_PROFILE_DETAILS = [
    Flag("profiles_collection", "MongoDB collection of the profiles", "user_profile"),
    Flag(
        "profiles_password",
        "Where the password for profiles_to is. Default: as for the keywords, at the same login",
        is_place=True,
    ),
]
_KEY_PLACE = "It takes the key's place: env:NAME, file:PATH or projects/..."
_CLUSTER_FOLDER = Flag(
    "folder", "Where the cluster keeps Flink, its settings and its logs", "~/.cache/beam-pipeline/flink"
)
_POOL_PORT = Flag("pool_port", "Port of the worker pool", 50000, int)
_ANALYSIS = [
    _ANALYZER,
    *_KEYWORDS,
    Flag("user_dict", "A user dictionary in jieba's format", is_place=True),
    Flag("stop_words", "A file of tokens to drop, one on each line", is_place=True),
    *_TOKEN_FILTERS,
]
_MAHOUT_OUTPUT = [
    _OUTPUT,
    Flag(
        "output_format",
        "Format of the result",
        "sequencefile",
        choices=("sequencefile", "jsonl", "parquet"),
    ),
    Flag(
        "compression",
        "For SequenceFiles: none; zlib, gzip, bzip2, snappy, lz4 or zstd; or record:CODEC",
        "none",
    ),
    _OVERWRITE,
]

COMMANDS = {
    "tag": Command(
        "jobs:tag",
        "Tag records with keyword categories, and profile users. With no flags, it runs the sample.",
        {
            "input": _INPUT,
            "keywords": [*_KEYWORDS, _MATCH, _ANALYZER],
            "records to tag": [
                Flag("since", "Tag only records from this time on"),
                Flag("until", "Tag only records before this time. With window, it only ends the window"),
                Flag(
                    "extensions",
                    "Tag only names with these extensions: video, audio, image, document, subtitle, archive, "
                    "or a list such as mp4,mkv",
                ),
                Flag(
                    "where", "Tag only records whose field has one of some values: action=play,download", repeats=True
                ),
            ],
            "profiles": [
                *flags_of(LabelRule),
                Flag(
                    "merge_with",
                    "An earlier result, or a glob of them, to count too. With it, input may be left out",
                    repeats=True,
                    is_place=True,
                ),
                Flag("window", "Profiles count only this many whole days, such as 30d, up to until or else with today"),
                _switch("rotated", "With merge_with: a counted path that holds other rows now has been rotated"),
                _switch(
                    "remap",
                    "Earlier counts lose keywords that the table lacks. With incremental, no log is tagged again",
                ),
                Flag("profiles_to", "Also upsert the profiles into mongodb://host/database"),
                *_PROFILE_DETAILS,
                _switch("profiles_prune", "Take the profiles that this result lacks out of MongoDB"),
                _switch("profiles_force", "Replace profiles in MongoDB even if they hold newer records"),
                Flag(
                    "hash_users", f"Replace users by keyed hashes, and turn no_tagged on. {_KEY_PLACE}", is_place=True
                ),
            ],
            "day after day": [
                _switch("incremental", "Bring the output up to date with the input, and read only what has changed"),
                Flag("retention", "The input keeps logs this long, such as 7d. Older files that go keep their counts"),
                _switch("force", "Go ahead even if a check would hold an incremental run back"),
            ],
            "output": [
                _OUTPUT,
                Flag(
                    "output_format", "Format of the records and profiles", "jsonl", choices=("jsonl", "parquet", "csv")
                ),
                _OVERWRITE,
                _switch("keep_untagged", "Also write the records that have no tag"),
                _switch("no_tagged", "Write no file names anywhere: only profiles and totals"),
            ],
        },
    ),
    "tokenize": Command(
        "jobs:tokenize",
        "Turn documents into tokens, as Mahout's DocumentProcessor does.",
        {
            "input": _INPUT,
            "analysis": _ANALYSIS,
            "output": _MAHOUT_OUTPUT,
        },
    ),
    "vectorize": Command(
        "jobs:vectorize",
        "Turn documents, or tokenized-documents, into TF-IDF vectors, as Mahout's seq2sparse does.",
        {
            "input": _INPUT,
            "analysis": _ANALYSIS,
            "terms": [
                Flag(
                    "dictionary",
                    "An earlier result, whose terms, ids, frequencies and settings are used in place of the defaults",
                    is_place=True,
                ),
                *flags_of(DictionarySettings, "min_support"),
                *flags_of(Pruning),
                Flag(
                    "max_df_sigma",
                    "In place of max_df_percent, leave out terms whose document count is past this many deviations",
                    kind=float,
                ),
                *flags_of(DictionarySettings, "max_ngram_size", "min_llr"),
            ],
            "vectors": [
                *flags_of(Weighting),
                _switch("named_vector", "Give each VectorWritable its document's id as a name"),
                _switch("sequential_access_vector", "Write SequentialAccessSparseVectors"),
            ],
            "output": _MAHOUT_OUTPUT,
        },
    ),
    "audience": Command(
        "results:print_audience",
        "Print the users of a result who have some labels or titles, the highest score first.",
        {
            "audience": [
                Flag("label", "A label that the user must have", repeats=True),
                Flag("without", "A label that the user must not have", repeats=True),
                Flag("title", "The user must have touched one of these titles", repeats=True),
                Flag(
                    "since", "Only users who were last seen at this time or later, in each of those labels and a title"
                ),
                Flag("top", "Give at most this many", kind=int),
                Flag("output", "Write user and score to a .tsv, .csv or .parquet file, in place of printing"),
                _REPLACE_FILE,
            ]
        },
        ("folder", "+", "the result"),
    ),
    "export": Command(
        "results:export_table",
        "Write a flat table of a result's users, by category or by title.",
        {"output": [Flag("output", "A .tsv, .csv or .parquet file", required=True), _REPLACE_FILE]},
        ("result_and_table", "+", "the result, and user_categories or user_titles"),
    ),
    "diff": Command(
        "results:print_diff",
        "Print the labels that users gained and lost between two results, and the titles that rose and fell.",
        {
            "output": [
                Flag("output", "Also write a TSV file of user, label and change"),
                _REPLACE_FILE,
            ]
        },
        ("results", "+", "the old result and the new one"),
    ),
    "profile": Command(
        "results:print_profile",
        "Say why one user has each label, or lacks it.",
        {"users": [Flag("hash_users", f"For a result that was made with it. {_KEY_PLACE}")]},
        ("result_and_user", "+", "the result, and the user"),
    ),
    "evaluate": Command(
        "keywords:evaluate",
        "Measure precision and recall on a sample whose right categories you know.",
        {
            "input": [
                replace(_INPUT[0], required=True),
                Flag("label_field", "The field with the right categories, joined by |, or nothing", required=True),
                *(flag for flag in _INPUT[1:] if flag.name not in _ONLY_FOR_JOBS),
            ],
            "keywords": [replace(_KEYWORDS_FLAG, required=True), *_KEYWORD_DETAILS, _MATCH, _ANALYZER],
        },
    ),
    "forget": Command(
        "results:forget_users",
        "Take users out of results, in place, and keep them out of later runs.",
        {
            "users": [
                Flag("users", "A file with one user on each line"),
                _switch("lift", "Let these users, or with no users file all, into later runs again"),
                replace(_ENCODING, help="Encoding of that file"),
                Flag("hash_users", f"For results that were made with it. {_KEY_PLACE}"),
                Flag("profiles_to", "Also take their profiles out of mongodb://host/database"),
                *_PROFILE_DETAILS,
            ]
        },
        ("folder", "+", "results, or globs of them"),
    ),
    "keywords import": Command(
        "keywords:import_table",
        "Add a keyword file to a table in MongoDB, or in a TSV or CSV file. Doing it again adds nothing.",
        {
            "keywords": [
                _KEYWORD_FILE,
                replace(_KEYWORDS_FLAG, help="The table: a TSV or CSV file, or mongodb://host/database"),
                *_KEYWORD_DETAILS,
                _ENCODING,
                _switch("accept_guesses", "Take a suggestion's guessed category and title where yours are empty"),
                _switch("replace", "Give each keyword of the file exactly the file's categories, title and rule"),
            ]
        },
        ("places", "*", "FILE, and TABLE_FILE or mongodb://host/database, in place of the two flags"),
    ),
    "keywords remove": Command(
        "keywords:remove_from_table",
        "Delete the keywords of a file from MongoDB.",
        {"keywords": _FILE_AND_DATABASE},
        ("places", "*", "FILE and mongodb://host/database, in place of the two flags"),
    ),
    "keywords export": Command(
        "keywords:export_table",
        "Write a keyword table to a file.",
        {
            "keywords": [
                *_KEYWORDS,
                _ENCODING,
                Flag("output", "A .tsv, .csv or .jsonl file. Default: print it"),
                _REPLACE_FILE,
            ]
        },
        ("places", "*", "the table and the file, in place of the two flags"),
    ),
    "keywords check": Command(
        "keywords:check_table",
        "Review a keyword table.",
        {"keywords": [*_KEYWORDS, _ENCODING]},
        ("places", "*", "the table, in place of --keywords"),
    ),
    "explain": Command(
        "keywords:explain_text",
        "Say why each keyword did or did not match a text. With no --keywords, it uses the sample's.",
        {"keywords": [*_KEYWORDS, _ENCODING, _MATCH, _ANALYZER]},
        ("text", "+", "a file name or other text"),
    ),
    "dump": Command(
        "dump:dump",
        "Print a result, or its files in any format, as JSON Lines.",
        {
            "output": [
                _switch("count", "Print only the number of records"),
                _switch("decode_vectors", "Print the entries of Mahout's vectors, and not their bytes"),
                Flag("limit", "Print at most this many records", kind=int),
                Flag("top_terms", "Print each vector as this many of its heaviest terms, with their weights", kind=int),
                Flag(
                    "format", "jsonl, or text for the layout of Mahout's seqdumper", "jsonl", choices=("jsonl", "text")
                ),
            ]
        },
        ("files", "+", "results, files, folders or globs"),
    ),
    "report": Command(
        "results:write_report", "Write report.html for a finished tag run.", {}, ("folder", "+", "the result")
    ),
    "sample": Command(
        "deploy:copy_sample", "Copy the sample's log and keywords to a folder.", {}, ("folder", "+", "where to"), False
    ),
    "cluster start": Command(
        "deploy:start",
        "Start a Flink cluster on this machine.",
        {
            "cluster": [
                _CLUSTER_FOLDER,
                Flag("flink_version", "The Flink to fetch from PyPI", "2.2.1"),
                Flag("flink_home", "A Flink that you have, in place of fetching one"),
                Flag("task_managers", "How many to start, with one slot each", 2, int),
                Flag("port", "REST port, for --flink_master", 8081, int),
                _POOL_PORT,
            ]
        },
        takes_beam_flags=False,
    ),
    "cluster stop": Command(
        "deploy:stop", "Stop that cluster.", {"cluster": [_CLUSTER_FOLDER]}, takes_beam_flags=False
    ),
    "cluster pool": Command(
        "deploy:pool",
        "Serve Python workers to a TaskManager on this host.",
        {"pool": [_POOL_PORT]},
        takes_beam_flags=False,
    ),
    "template build": Command(
        "deploy:build_template",
        "Build the Dataflow Flex Template's image, and publish the template.",
        {
            "template": [
                Flag("image", "The image's name in your registry", required=True),
                Flag("template", "Where to publish it: gs://BUCKET/NAME.json", required=True),
                Flag("project", "The Google Cloud project. Default: gcloud's"),
                Flag("folder", "Where to put the build's files. Default: a temporary folder"),
                _switch("dry_run", "Prepare the files, and only print the steps"),
            ]
        },
        takes_beam_flags=False,
    ),
    "template metadata": Command(
        "deploy:print_metadata", "Print the template's metadata.json.", {}, takes_beam_flags=False
    ),
}


def _seq2sparse(vectorize: Command) -> Command:
    shared = mahout_flags.seq2sparse_flags(vectorize.flags)
    others = [flag for flag in vectorize.flags if flag.name not in {one.name for one in shared}]
    help = "Run vectorize with Mahout's flags and defaults."
    return Command("jobs:seq2sparse", help, {"Mahout's flags": shared, "as for vectorize": others})


MAHOUT_COMMANDS = {
    "seq2sparse": _seq2sparse(COMMANDS["vectorize"]),
    "seqdirectory": Command(
        "jobs:seqdirectory",
        "Pack a folder of documents into SequenceFiles, as Mahout does.",
        {"Mahout's flags": mahout_flags.SEQDIRECTORY},
    ),
    "seqdumper": Command(
        "mahout_dumps:seqdumper", "Print SequenceFiles, as Mahout does.", {"Mahout's flags": mahout_flags.SEQDUMPER}
    ),
    "vectordump": Command(
        "mahout_dumps:vectordump", "Print vectors, as Mahout does.", {"Mahout's flags": mahout_flags.VECTORDUMP}
    ),
}
COMMANDS |= MAHOUT_COMMANDS
JOBS = ("tag", "tokenize", "vectorize")
