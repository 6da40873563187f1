"""Keyword tables as people lay them out."""

import pytest

from beam_pipeline import Keyword, PipelineError
from beam_pipeline.transforms.keywords.source import read_table
from tests.support.files import workbook
from tests.support.running import write

TABLE = {("跑男", "综艺"), ("侣行", "综艺"), ("种地吧", "综艺"), ("信号", "韩剧"), ("鬼怪", "韩剧")}
TABLES = {
    "columns.csv": "十月的节目,\n韩剧,综艺\n信号,跑男\n鬼怪,侣行\n,种地吧\n",
    "category first.tsv": "".join(f"{category}\t{keyword}\n" for keyword, category in TABLE),
    "sheets.xlsx": workbook(
        {"综艺": [["跑男"], ["侣行"], [], ["种地吧"]], "韩剧": [["关键词", "备注"], ["信号", "好看"], ["鬼怪"]]}
    ),
    "merged.xlsx": workbook(
        {
            "a": [
                ["类别", "关键词"],
                ["综艺", "跑男"],
                [None, "侣行"],
                [None, "种地吧"],
                ["韩剧", "信号"],
                [None, "鬼怪"],
            ]
        },
        ["A2:A4", "A5:A6"],
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_keyword_tables_layout(here, name):
    table = read_table(write(name, TABLES[name]))
    assert {one[:2] for one in table} == TABLE
    assert sum("settles it" in note for note in table.notes) == (name != "merged.xlsx")


# Each has no header, and gives the keyword first. The flag says whether it could be taken for another layout.
SUBJECTS = {
    "business": ("发票,财务 采购单,采购 简历,人事 起诉状,法务 海报,市场 工单,客服", True),
    "a number for a title": ("86,x Monster,y Naruto,z", True),
    "one word of many senses": ("小米,粮食 小米,手机 小米,公司 小米,人名", True),
    "two words of two senses": ("Java,island Java,coffee Python,snake Python,language", True),
    "medicine": ("阿司匹林,解热 青霉素,抗菌 胰岛素,降糖 吗啡,镇痛 肝素,抗凝 地西泮,镇静", True),
    "genres with titles": ("喜剧,轻松,笑片 悲剧,沉重,哭片", True),
    "a category called Notes": ("Evernote,Notes Slack,Chat Zoom,Chat", True),
    "a keyword called note": ("note,电影 memo,文档 vim,编辑器", False),
    "food": ("饺子,主食 面条,主食 白菜,蔬菜 萝卜,蔬菜", False),
    "software": ("vim,editor gcc,compiler gdb,debugger git,vcs make,build bash,shell", False),
    "numbered categories": ("24,1 1917,2 侣行,3", False),
}


@pytest.mark.parametrize("subject", SUBJECTS)
@pytest.mark.parametrize("name", ["k.tsv", "k.csv", "k.xlsx"])
def test_a_table_with_no_header_has_its_keyword_first(here, subject, name):
    text, is_in_doubt = SUBJECTS[subject]
    rows = [line.split(",") for line in text.split()]
    lines = "\n".join(map(("," if name == "k.csv" else "\t").join, rows))
    table = read_table(write(name, workbook({"Sheet1": rows}) if name == "k.xlsx" else lines))
    assert list(table) == sorted(Keyword(*row) for row in rows)
    assert len(table.notes) == is_in_doubt
    for note in table.notes:
        assert f"read as the keyword {rows[0][0]!r}" in note
        assert "the header 'keyword', 'category' settles it" in note


def test_a_table_that_is_turned_round_says_so_until_it_has_a_header(here, caplog):
    lines = "法务,合同\n法务,诉状\n法务,判决\n销售,报价\n销售,订单\n销售,回款\n"
    turned = read_table(write("k.csv", lines))
    assert "read as the category '法务' and then the keyword '合同'" in turned.notes[0]
    assert caplog.messages == list(turned.notes)
    settled = read_table(write("k.csv", "category,keyword\n" + lines))
    assert (list(settled), settled.notes) == (list(turned), ())


def test_an_error_in_a_doubtful_table_says_how_it_was_read(here):
    with pytest.raises(PipelineError, match=r"the rule '种地吧' is unknown.* was read as the keyword '综艺'"):
        read_table(write("k.csv", "综艺,跑男,侣行,种地吧\n韩剧,信号,鬼怪"))


@pytest.mark.parametrize("other", [{"分类": [["类别", "说明"], ["主食", "管饱"]]}, {"电影": [["长" * 5000]]}])
def test_another_sheet_does_not_spoil_the_first(here, other):
    book = workbook({"Sheet1": [["饺子", "主食"], ["面条", "主食"]], **other})
    assert [row.keyword for row in read_table(write("k.xlsx", book))] == ["面条", "饺子"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.csv", "综艺,韩剧,Remarks\n跑男,信号,to check\n侣行,鬼怪,\n种地吧,,new"),
        ("k.csv", "综艺,备注,韩剧\n跑男,待查,信号\n侣行,,鬼怪\n种地吧,新,"),
        (
            "k.xlsx",
            workbook({"综艺": [["跑男"], ["侣行"], ["种地吧"]], "韩剧": [["信号"], ["鬼怪"]], "Notes": [["待查"]]}),
        ),
    ],
    ids=range(3),
)
def test_remarks_are_no_category(here, name, content):
    assert {one[:2] for one in read_table(write(name, content))} == TABLE


def test_a_sheet_that_is_read_as_a_list_says_so(here):
    book = workbook({"电影": [["更新于", "十月"], ["Name", "Remarks"], ["Heat", "long"]], "Notes": [["to do"]]})
    table = read_table(write("k.xlsx", book))
    assert list(table) == [Keyword("Heat", "电影")]
    assert "for their category: '电影'. Not read: 'Notes'." in table.notes[0]


def test_titles_and_remarks_are_half_a_header(here):
    with pytest.raises(PipelineError, match="a header needs 'keyword' and 'category'"):
        read_table(write("k.csv", "Title,Remarks\n信号,good\n鬼怪,long\n"))
