"""What the code in a model formula may do. An analysis file is passed around, and must not be able to run a program."""

import ast

import numpy as np

from tmlekit._base.errors import OptionError, did_you_mean

TRANSFORMS = (
    *("I", "C", "Q", "bs", "cr", "cs", "cc", "poly", "center", "scale", "standardize", "hashed", "lag"),
    *(
        "log",
        "log2",
        "log10",
        "exp",
        "exp2",
        "exp10",
        "abs",
        "round",
        "pow",
        "Treatment",
        "Poly",
        "Sum",
        "Helmert",
        "Diff",
    ),
)
CONTRASTS = ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")
OF_NUMPY = (
    *(name for name, value in vars(np).items() if isinstance(value, np.ufunc)),
    *("where", "select", "clip", "round", "digitize", "interp", "isin", "nan_to_num", "pi", "e", "inf", "nan"),
    *("mean", "median", "std", "quantile", "min", "max"),
)
LISTED = (*TRANSFORMS, *(f"contr.{name}" for name in CONTRASTS), *(f"np.{name}" for name in OF_NUMPY))
METHODS = ("abs", "astype", "between", "clip", "isin", "round", "mean", "median", "std", "quantile", "min", "max")
ARITHMETIC = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Load, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def check_code(code: str, formula: str) -> None:
    """Raise unless one term, with its columns under their aliases, is only arithmetic and listed functions."""

    def refuse(what: str, hint: str = "") -> OptionError:
        return OptionError(
            f"The formula {formula!r} uses {what}, but a formula may hold only columns, arithmetic and listed "
            f"functions, such as I, C, bs, poly and np.log. {hint}Work out anything else as a column of the table."
        )

    pending: list[ast.AST] = [ast.parse(code.strip(), mode="eval")]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node)
            if name in LISTED or name.removeprefix("_v").isdigit():
                continue
            if isinstance(node, ast.Attribute) and node.attr in METHODS:
                pending.append(node.value)
                continue
            name = name if name.startswith(("np.", "contr.")) or isinstance(node, ast.Name) else node.attr
            hint = did_you_mean(name, LISTED)
            raise refuse(repr(name), f"{hint} " if hint.endswith("?") else "")
        if not isinstance(node, (ast.Call, *ARITHMETIC)):
            raise refuse(f"Python's {type(node).__name__}")
        pending += ast.iter_child_nodes(node)
