from specloom.strategies.auto.small_edits import edit_program


def test_edits_keep_to_the_lines_that_ran_and_keep_their_meaning():
    code = "def f(é, n):\n    if é < 0:\n        return n - 5\n    return 2 * n * é  # kept\n"
    edits = [edit.code for edit in edit_program(code, {"if é < 0:", "return 2 * n * é  # kept"}, int)]
    assert all("n - 5" in edit and "# kept" in edit for edit in edits)
    assert {code.replace("<", "<="), code.replace("2 * n * é", "(2 * n) ** é")} <= set(edits)
