load("//:tools/pytest.bzl", "pytest_test")

filegroup(
    name = "sources",
    srcs = glob(
        [
            "*.md",
            "docs/**",
            "estimator/**",
            "examples/**",
            "pyproject.toml",
            "tests/**",
            "tf_estimator_next.*",
            "tools/**",
        ],
        exclude = ["**/__pycache__/**"],
    ),
)

# One target a file: //:tests/test_cli runs tests/test_cli.py.
[
    pytest_test(
        name = src.removesuffix(".py"),
        timeout = "long",
        src = src,
        data = [":sources"],
    )
    for src in glob(["tests/**/test_*.py"])
]
