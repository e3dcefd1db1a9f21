# /// script
# dependencies = ["numpy", "onnxruntime", "tokenizers>=1"]
# ///
"""Embeds each text in `texts/`, and goes on past those that are corrupt.

`model/` must hold `tokenizer.json` and `model_quantized.onnx` of Xenova/all-MiniLM-L6-v2, from Hugging Face.
"""

from pathlib import Path

import numpy
import onnxruntime
import tokenizers

import launcher


class Embedder:
    def __init__(self) -> None:
        print("loading the model")
        self.tokenizer = tokenizers.Tokenizer.from_file("model/tokenizer.json").compile()
        self.model = onnxruntime.InferenceSession("model/model_quantized.onnx")

    def __call__(self, path: Path) -> list[float]:
        tokens = numpy.array([self.tokenizer.encode(path.read_text(encoding="utf-8")).ids])
        inputs = {"input_ids": tokens, "attention_mask": tokens > 0, "token_type_ids": numpy.zeros_like(tokens)}
        [states] = self.model.run(None, {name: array.astype(numpy.int64) for name, array in inputs.items()})
        vector = states[0][tokens[0] > 0].mean(axis=0)
        return [float(part) for part in vector / numpy.linalg.norm(vector)]


if __name__ == "__main__":
    paths = sorted(Path("texts").iterdir())
    vectors = launcher.map(Embedder, paths, files=["model", "texts"], tolerate=10, no_retry=UnicodeDecodeError)
    for path, vector in zip(paths, vectors, strict=True):
        print(path, "is corrupt" if isinstance(vector, launcher.Skipped) else vector[:3])
