from fedmdmn.errors import Notice
from fedmdmn.results.run import RunResult
from fedmdmn.studies.signals import warnings


def test_two_columns_with_one_kind_of_warning_are_both_named():
    leaks = [{"site": None, "kind": "label-leak", "message": column} for column in "ab"]
    run = RunResult.model_construct(warnings=[Notice(**leak) for leak in leaks])
    assert [each.plain() for each in warnings([run] * 3)] == [leak | {"seeds": 3} for leak in leaks]
