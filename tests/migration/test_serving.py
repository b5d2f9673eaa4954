"""`load_predictor` and `estimator predict`."""

import csv
import gzip
import io
import json
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

import estimator
from tests.checkpoints import damage
from tests.models import make, ones, serving_input, weight

v1 = tf.compat.v1
export = tf.estimator.export

CLEAN = "id,price,count,city\na,1.5,2,Oslo\nb,1200.25,1,Zürich\n"
EXPECTED = [{"name": "Oslo", "total": 3.0}, {"name": "Zürich", "total": 1200.25}]


def exported(folder, predict, receiver):
    """Exports a model whose predictions are `predict(features)`."""

    def model_fn(features, mode):
        if mode == "infer":
            return tf.estimator.EstimatorSpec(mode, predict(features))
        step = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=weight() + 0, train_op=step)

    make(folder, model_fn).train(ones, steps=1).export_saved_model(folder / "export", receiver)
    return folder / "export"


def raw(**specs):
    def receiver():
        inputs = {key: v1.placeholder(dtype, shape) for key, (dtype, shape) in specs.items()}
        return export.ServingInputReceiver(inputs, inputs)

    return receiver


def totals(features):
    count = tf.cast(features["count"], tf.float32)
    with tf.control_dependencies([tf.debugging.assert_non_negative(count, message="Negative")]):
        return {"total": features["price"] * count, "name": features["city"]}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    dtypes = {"price": tf.float32, "count": tf.int64, "city": tf.string}
    spec = {k: tf.io.FixedLenFeature([], t, 1 if k == "count" else None) for k, t in dtypes.items()}
    receivers = {
        "raw": raw(**{key: (dtype, [None]) for key, dtype in dtypes.items()}),
        "parsing": export.build_parsing_serving_input_receiver_fn(spec),
    }
    return {k: exported(tmp_path_factory.mktemp(k), totals, r) for k, r in receivers.items()}


@pytest.fixture
def predict(exports, tmp_path, command):
    def run(content, *options, name="rows.csv", model="raw", code=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        model = exports.get(model, model)
        text = command("predict", model, "--input", tmp_path / name, *options, code=code)
        return text if code or "--csv" in options else list(map(json.loads, text.splitlines()))

    return run


def records(folder, rows, options=""):
    with tf.io.TFRecordWriter(str(folder / "records"), options) as writer:
        for row in rows:
            example = tf.train.Example()
            example.features.feature["price"].float_list.value.append(row[0])
            example.features.feature["count"].int64_list.value.append(row[1])
            example.features.feature["city"].bytes_list.value.append(row[2].encode())
            writer.write(example.SerializeToString())
    return (folder / "records").read_bytes()


def test_a_loaded_predictor_follows_the_newest_version(tmp_path):
    model, base = make(tmp_path / "model"), tmp_path / "units=[2]"
    first = model.train(ones, steps=2).export_saved_model(base, serving_input)
    with estimator.load_predictor(first) as predict:
        assert predict([[3]])["y"] == [[6]]
        assert not predict.refresh()
        second = model.train(ones, steps=1).export_saved_model(base, serving_input).decode()
        (base / "temp-99999999999").mkdir()
        (base / "99999999999").mkdir()
        assert predict.refresh() and predict.export_dir == second
        assert predict({"input": [[3]]})["y"] == [[9]]
        assert estimator.load_predictor(base).export_dir == second

        shutil.copytree(second, base / "99999999999", dirs_exist_ok=True)
        damage.halve(base / "99999999999/variables/variables.data-00000-of-00001")
        with pytest.raises(tf.errors.OpError):
            predict.refresh()
        assert predict([[3]])["y"] == [[9]]
        assert predict.refresh(first) and predict([[3]])["y"] == [[6]]
        (feed,), (fetch,) = predict.feed_tensors.values(), predict.fetch_tensors.values()
        assert predict.session.run(fetch, {feed: [[1]]}) == [[2]]
    with pytest.raises(RuntimeError, match="closed"):
        predict([[3]])


def test_what_an_export_lacks_is_named(exports):
    for options, message in [
        ({"signature": "x"}, "`signature` to one of.*serving_default"),
        ({"tags": "serve,gpu"}, r"`tags` must be one of \['serve'\]"),
        ({"predict_keys": ["x"]}, "`predict_keys` must be among.*total"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.load_predictor(exports["raw"], **options)
    with pytest.raises(ValueError, match=f"`export_dir`.*There are exports in {exports['raw']}"):
        estimator.load_predictor(exports["raw"].parent)
    with pytest.raises(ValueError, match="price"):
        estimator.load_predictor(exports["raw"])({"price": [[1.0]], "count": [1], "city": ["a"]})


@pytest.mark.parametrize("model", ["raw", "parsing"])
def test_every_format(predict, tmp_path, model):
    rows = [(1.5, 2, "Oslo"), (1200.25, 1, "Zürich")]
    objects = [json.dumps(dict(zip(["Price", "count", "city"], r, strict=True))) for r in rows]
    for name, content in {
        "rows.csv": CLEAN,
        "rows.csv.gz": gzip.compress(CLEAN.encode()),
        "rows.jsonl": "\ufeff" + "\r\n\n".join(objects),
        "rows.tfrecord-00000-of-00001": records(tmp_path, rows),
        "rows.tfrecord.gz": records(tmp_path, rows, "GZIP"),
    }.items():
        assert predict(content, "--batch-size=1", name=name, model=model) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffCITY\tCount\tPrice\r\nOslo\t2.0\t1.5\r\n\t\t\r\n\r\nZürich\t1\t1200.25",
        "sep=;\nPrices of May\n\nprice;count;city;\n1,5;2;Oslo;\n1.200,25;1;Zürich;\n",
        'price, count, "city"\n1.5, 2, "Oslo"\nprice, count, city\n"1,200.25", 1, Zürich \n',
        '"note\n(long)";price;count;city;"more\nnotes"\n;1,5;2;Oslo;\n;1200,25;1;Zürich;\n',
        "city|price|count|note\rOslo|15e-1|+2|a, b\rZürich|1 200.25|1|\r",
    ],
)
def test_files_as_people_save_them(predict, command, content):
    assert predict(content) == EXPECTED
    assert not command.errors


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nc,cheap,1,Rome", "line 5: in 'price', 'cheap' is not a number"),
        (CLEAN + "c,1,1.5,Rome", "line 4: in 'count', '1.5' is not a whole number"),
        (CLEAN + "c,1e99,1,Rome", "outside the range of float32"),
        (CLEAN + "c,1e" + "9" * 20 + ",1,Rome", "outside the range of float32"),
        ('price,count,city,"note\n1,1,a,x\n1,1,b,"y"\n1,1,c,z', "line 1: a quotation mark"),
        (CLEAN + "c,,1,Rome", "line 4: 'price' has no value"),
        (CLEAN + "c,1,5,1,Rome", "line 4: the header has 4 columns, but this row has 5"),
        (CLEAN + 'c,1,1,"Rome\nd,1,1,Lima', "line 4: a quotation mark"),
        (CLEAN + 'c,"1,5",1,Rome', "does not fit the decimal point"),
        (CLEAN + "c,1,-1,Rome", "line 4: the model rejects it"),
        ("price;count;city\n1.200;1;Rome", "line 2: in 'price', '1.200' is 1.200 with --decimal"),
        ("prize,count,city\n1,1,Rome", "line 1: the header has no column for ['price']"),
        ("Price,PRICE,count,city\n", "columns 1 and 2 could each be 'price'"),
        (CLEAN.encode("cp1252"), "line 3: this is not utf-8 text"),
        ("price,count,city\n", "has no rows"),
    ],
)
def test_a_bad_row_is_named_and_the_output_is_untouched(predict, tmp_path, content, message):
    (tmp_path / "out.csv").write_text("earlier")
    assert message in predict(content, "--output", tmp_path / "out.csv", code=1)
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["earlier"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,1,1,Rome ", "line 4: in 'city', 'Rome ' has spaces"),
        ("c,1,1,Zu\u0308rich", "Unicode NFD"),
        ("c,NaN,1,Rome", "line 4: in 'price', nan is not a finite number"),
        ("Total,1201.75,3,", "line 4: the last row looks like a row of totals"),
    ],
)
def test_a_doubtful_value_is_scored_with_a_warning(predict, command, row, message):
    assert len(predict(CLEAN + row)) == 3
    assert message in command.errors


def test_bad_json_and_records(predict, tmp_path):
    assert "line 2: this is not JSON" in predict('\n{"price": 1,', name="a.jsonl", code=1)
    assert "no value for ['city', 'count']" in predict('{"price": 1}', name="a.jsonl", code=1)
    cut = records(tmp_path, [(1.0, 1, "a")] * 2)[:-3]
    assert "record 2: the file is damaged" in predict(cut, name="a.tfrecord", code=1)
    assert "--format" in predict(CLEAN, name="a.xlsx", code=1)
    assert "replace the input" in predict(CLEAN, "--output", tmp_path / "rows.csv", code=1)


def test_options_settle_what_is_ambiguous(predict):
    assert "Expected an --encoding" in predict(CLEAN, "--encoding=hex", code=2)
    assert predict(CLEAN.encode("utf-16"), "--encoding=utf-16") == EXPECTED
    assert predict("price;count;city\n1.200;1;a", "--decimal=comma")[0]["total"] == 1200
    assert predict("price,count,city\n3,,a", model="parsing")[0]["total"] == 3
    assert "--without count" in predict("price,city\n3,a", model="parsing", code=1)
    assert predict("price,city\n3,a", "--without=count", model="parsing")[0]["total"] == 3


def test_csv_output_keeps_text_as_text(predict, tmp_path):
    predict("id,price,count,city\n007,-0.1,1,=1+1", "--keep=id", "--output", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,name,total\n007,'=1+1,-0.1\n"


def test_tsv_output_has_tabs(predict, tmp_path):
    content = 'id,price,count,city\n"a,b",2,3,"=x\ty"'
    predict(content, "--keep=id", "--output", tmp_path / "out.TSV")
    assert (tmp_path / "out.TSV").read_text() == 'id\tname\ttotal\na,b\t"\'=x\ty"\t6.0\n'


def test_no_kept_text_becomes_a_formula(predict):
    ids = [" =1", "\n@A1", "a\r=1+1", "-1+1", "-1e-5", "-1,5"]
    content = "id,price,count,city\n" + "".join(f'"{text}",1,1,a\n' for text in ids)
    output = io.StringIO(predict(content, "--keep=id", "--csv", "--output=-"), newline="")
    found = [row["id"] for row in csv.DictReader(output)]
    assert found == ["' =1", "'\n@A1", "a\r=1+1", "'-1+1", "-1e-5", "-1,5"]


def test_one_column_does_not_fill_two_features_of_similar_names(predict, tmp_path):
    spec = {key: tf.io.FixedLenFeature([], tf.float32, 7.0) for key in ("rate", "rate %")}
    model = exported(tmp_path, dict, export.build_parsing_serving_input_receiver_fn(spec))
    assert predict("rate %,rate\n1,2", model=model) == [{"rate": 2, "rate %": 1}]
    assert predict('{"rate": 2}', name="a.jsonl", model=model) == [{"rate": 2, "rate %": 7}]
    for content, name in ("rate\n2", "a.csv"), ("RATE\n2", "a.csv"), ('{"RATE": 2}', "a.jsonl"):
        message = predict(content, name=name, model=model, code=1)
        assert "could be the model's 'rate' or its 'rate %'" in message


def test_results_are_written_before_the_input_has_been_read(exports, command, monkeypatch):
    content = "price,count,city\n" + "1,1,a\n" * 300 + "1,bad,a\n" + "1,1,a\n" * 100_000
    stream = io.BytesIO(content.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    output = command("predict", exports["raw"], "--input=-", "--format=csv", code=1)
    assert len(output.splitlines()) == 256
    assert stream.tell() < len(content) / 2


def test_vectors_of_fixed_and_of_any_length(predict, tmp_path):
    def outputs(features):
        return {"twice": 2 * features["x"], "mean": tf.reduce_mean(features["items"], 1)}

    model = exported(tmp_path, outputs, raw(x=(tf.float32, [2, 2]), items=(tf.float32, [2, None])))
    expected = "mean,twice_0,twice_1\n2.0,2.0,4.0\n5.0,6.0,8.0\n"
    assert predict('x_1,x_0,items\n2,1,"[1,3]"\n4,3,5', "--csv", model=model) == expected
    assert predict('x,items\n"[1,2]","[1,3]"\n"[3,4]",[5]', "--csv", model=model) == expected
    assert "the model takes [2]" in predict("x,items\n1,1", model=model, code=1)


@pytest.mark.parametrize("kind", ["parsed", "sparse", "ragged"])
def test_features_with_any_number_of_values(predict, tmp_path, kind):
    def receiver():
        if kind == "parsed":
            spec = {"items": tf.io.VarLenFeature(tf.int64)}
            return export.build_parsing_serving_input_receiver_fn(spec)()
        sparse, ragged = (
            v1.sparse_placeholder(tf.int64, [None, None]),
            v1.ragged.placeholder(tf.int64, 1, []),
        )
        inputs = {"items": sparse if kind == "sparse" else ragged}
        return export.ServingInputReceiver(inputs, inputs)

    def outputs(features):
        items = features["items"]
        return {"sum": (tf.reduce_sum if kind == "ragged" else tf.sparse.reduce_sum)(items, 1)}

    model = exported(tmp_path, outputs, receiver)
    found = predict('{"items": [1, 2]}\n{"items": []}\n7', name="a.jsonl", model=model)
    np.testing.assert_array_equal([row["sum"] for row in found], [3, 0, 7])
    for cell in "101 202 303", '"101,202,303"':
        message = predict(f"items\n{cell}", model=model, code=1)
        assert "line 2: in 'items'" in message and "one number or several" in message
