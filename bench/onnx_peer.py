"""MiniLM on ONNX Runtime and on OpenVINO, from the published ONNX files. Needs `uv pip install --group bench`."""

import os
from collections.abc import Callable

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
WAYS = ["onnxruntime float32", "onnxruntime int8", "openvino float32", "openvino int8"]
BATCH, MAX_TOKENS = 32, 128

Network = Callable[[dict[str, np.ndarray]], np.ndarray]


def network(way: str) -> Network:
    """OpenVINO runs its float32 file in bfloat16 where the CPU has that."""
    import onnxruntime
    import openvino

    engine, precision = way.split()
    file = hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx" if precision == "int8" else "onnx/model.onnx")
    threads = len(os.sched_getaffinity(0))
    if engine == "openvino":
        model = openvino.compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True})
        return lambda inputs: model(inputs)[0]
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, settings)
    return lambda inputs: session.run(None, inputs)[0]


def encoder(way: str) -> Callable[[list[str]], np.ndarray]:
    """Batches hold texts of like length, so that little is padding."""
    run, tokenizer = network(way), Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    def pooled(batch: list[list[int]]) -> np.ndarray:
        lengths = np.array([len(ids) for ids in batch])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(batch)
        tokens = run({"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids})
        return np.asarray(mask[:, None].astype(np.float32) @ tokens)[:, 0]

    def encode(texts: list[str]) -> np.ndarray:
        ids = [found.ids for found in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(ids)), key=lambda text: len(ids[text]))
        batches = ([ids[text] for text in order[start : start + BATCH]] for start in range(0, len(order), BATCH))
        sums = np.concatenate([pooled(batch) for batch in batches])[np.argsort(order)]
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    return encode
