from itertools import product

from beam_pipeline.transforms.records.rows import is_utf8

EDGES = bytes.fromhex("007f808f909fa0bfc0c1c2dfe0e1edeff0f1f4f5ff")


def decodes(data):
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def test_the_check_agrees_with_python_at_the_edge_of_every_range():
    for size in range(5):
        for data in map(bytes, product(EDGES, repeat=size)):
            if size < 4 or data[0] >= 0xE0:
                assert is_utf8(data) == decodes(data), data


def test_a_fault_is_found_at_any_place_of_a_long_text():
    text = ("a跑é😀" * 30).encode()
    for place in range(len(text)):
        for damaged in (text[:place], text[place:], text[:place] + text[place + 1 :]):
            assert is_utf8(damaged) == decodes(damaged)
