"""The comparison notices each way in which an answer can be wrong."""

import unittest

from compare import Json, fault

ROW = {"dtype": "float32", "sizes": [2], "strides": [1], "offset": 2, "storage": 0}
RIGHT: Json = {
    "outputs": [ROW | {"values": [3, "nan"]}],
    "inputs": [{"sizes": [1, 4], "strides": [4, 1], "offset": 0}],
    "storages": [[1, 2, 3, "nan"], [10**9]],
    "grads": [[0, 0, 1, 2], None],
    "ops": ["select.int", "add.Scalar"],
}
CASE = {
    "storages": [{"dtype": "float32", "data": [0] * 4, "requires_grad": True}, {"dtype": "int64"}],
    "inputs": [{"name": "x"}],
    "outputs": ["row"],
    "expect": RIGHT,
}


def with_output(**changes: object) -> Json:
    return {"outputs": [RIGHT["outputs"][0] | changes]}


class Compare(unittest.TestCase):
    def test_rounding_and_an_unused_stride_pass(self) -> None:
        unused = {"inputs": [{"sizes": [1, 4], "strides": [9, 1], "offset": 0}]}
        for change in ({}, with_output(values=[3.000001, "nan"]), unused):
            self.assertIsNone(fault(CASE, RIGHT | change, "mutations"))

    def test_each_difference_is_named(self) -> None:
        changes: list[tuple[Json, str]] = [
            (with_output(values=[3.001, "nan"]), "the values of row"),
            (with_output(values=[3, 0]), "the values of row"),
            (with_output(dtype="float64"), "the dtype and sizes of row"),
            (with_output(strides=[2]), "the addresses of row"),
            (with_output(storage=2), "the storage of row"),
            ({"inputs": [{"sizes": [4], "strides": [1], "offset": 0}]}, "the layout of x"),
            ({"storages": [[1, 2, 3, "nan"], [10**9 + 1]]}, "storage 1"),
            ({"grads": [None, None]}, "the gradient of storage 0"),
            ({"ops": ["add_.Scalar"]}, "add_.Scalar reached the backend"),
            ({"error": "no"}, "refused"),
        ]
        for change, words in changes:
            self.assertIn(words, fault(CASE, RIGHT | change, "mutations") or "")

    def test_an_illegal_program_must_be_refused(self) -> None:
        illegal = CASE | {"expect": {"error": True}}
        self.assertIsNone(fault(illegal, {"error": "no"}, "eager"))
        self.assertEqual(fault(illegal, RIGHT, "eager"), "expected a refusal")


if __name__ == "__main__":
    unittest.main()
