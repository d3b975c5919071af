"""Inference runtimes as peers: each gets a model of the one job, built here."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .workloads import TEMPERATURE


def onnx(steps: Sequence[str], feed: Mapping[str, Any], axis: int) -> Callable[[], Any]:
    from onnx import helper, numpy_helper

    constants, dtype = {"T": TEMPERATURE, "low": -np.inf}, feed["x"].dtype
    nodes = {
        "Div": helper.make_node("Div", ["x", "T"], ["scaled"]),
        "Where": helper.make_node("Where", ["m", "scaled", "low"], ["kept"]),
        "Softmax": helper.make_node("Softmax", ["kept" if "m" in feed else "x"], ["y"], axis=axis),
        "LogSoftmax": helper.make_node("LogSoftmax", ["x"], ["y"], axis=axis),
        "ReduceLogSumExp": helper.make_node("ReduceLogSumExp", ["x"], ["y"], axes=[axis]),
    }
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feed.items()
    ]
    graph = helper.make_graph(
        [nodes[step] for step in steps],
        "job",
        inputs,
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.array(v, dtype), k) for k, v in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return partial(onnx_session(model.SerializeToString()).run, None, feed)


def onnx_session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = len(os.sched_getaffinity(0)), 3
    return onnxruntime.InferenceSession(model, options)


def xnnpack_softmax(x: Any) -> Callable[[], Any]:
    """Along the last axis, through LiteRT. It reads and writes its own buffers, with no copy."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    def made(kind: Any, **fields: Any) -> Any:
        vars(table := kind()).update(fields)
        return table

    softmax, ends = schema.BuiltinOperator.SOFTMAX, {"inputs": [0], "outputs": [1]}
    operator = made(
        schema.OperatorT,
        **ends,
        builtinOptionsType=schema.BuiltinOptions.SoftmaxOptions,
        builtinOptions=made(schema.SoftmaxOptionsT, beta=1.0),
    )
    tensors = [made(schema.TensorT, shape=list(x.shape), name=name) for name in "xy"]
    model = made(
        schema.ModelT,
        version=3,
        operatorCodes=[
            made(schema.OperatorCodeT, builtinCode=softmax, deprecatedBuiltinCode=softmax)
        ],
        subgraphs=[made(schema.SubGraphT, **ends, tensors=tensors, operators=[operator])],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    threads = len(os.sched_getaffinity(0))
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=threads)
    interpreter.allocate_tensors()
    if interpreter._get_ops_details()[-1]["op_name"] != "DELEGATE":
        raise RuntimeError("LiteRT did not hand the softmax to XNNPACK")
    interpreter.set_tensor(0, x)
    result = interpreter.tensor(1)

    def run() -> Any:
        interpreter.invoke()
        return result()

    return run
