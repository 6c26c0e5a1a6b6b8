"""SwinV2-B on a GPU: parity and latency in eager PyTorch, as a compiled fp16 CUDA graph and in TensorRT, and training.

Usage: python benchmarks/gpu.py [--size 256 256] [--json]. It needs only torch, timm and Lightning, and gateseg need
not be installed. The TensorRT row also takes a TensorRT, cuda-bindings, onnx and onnxscript, and the augmentation row
kornia and OpenCV. `--smoke` runs a small network on the CPU to try the script itself. It exits 1 if a row fails, or
if its mask or its gates differ from fp32's on the CPU by more than 0.01.
"""

import argparse
import copy
import itertools
import json
import logging
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import lightning
import numpy as np
import torch

from gateseg.deploy.engines import Builder
from gateseg.deploy.graph import Deployed, HalfOnCpu, for_speed, to_onnx
from gateseg.deploy.onnx_file import TOLERANCES
from gateseg.gates.outputs import gate_difference
from gateseg.gates.training.losses import edge_loss
from gateseg.gates.training.networks import build_network
from gateseg.inference.engine_file import EXTRAS
from gateseg.inference.model_info import OUTPUT, ModelInfo
from gateseg.inference.tensorrt_backend import TensorRtBackend
from gateseg.training.networks import OUTPUT_STRIDE
from gateseg.training.optim import make_optimizer
from gateseg.training.presets import preset
from gateseg.training.swin import randomise_attention

TARGET_MS = 2.0


def milliseconds(seconds) -> dict[str, float]:
    return {f"p{rank}_ms": round(float(np.percentile(seconds, rank)) * 1e3, 3) for rank in (50, 99)}


def to_arrays(outputs: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: values.cpu().numpy().copy() for name, values in outputs.items()}


class Benchmark:
    """One network with random weights, which take as long as trained ones, and its fp32 outputs from the CPU."""

    def __init__(self, name: str, size: tuple[int, int], smoke: bool) -> None:
        torch.manual_seed(0)
        self.name, self.size, self.smoke = name, size, smoke
        self.device, self.runs = ("cpu", 2) if smoke else ("cuda", 500)
        self.network = randomise_attention(build_network(name, size)).eval()
        verdicts = self.network.decoder.gates.second.head  # so that there are confident gates to compare
        torch.nn.init.normal_(verdicts.weight, std=0.02)
        torch.nn.init.constant_(verdicts.bias[8], 2)
        self.frames = torch.randint(0, 256, (2, 1, size[1], size[0], 3), dtype=torch.uint8)
        with torch.no_grad():
            self.expected = [to_arrays(Deployed(self.network)(frame)) for frame in self.frames]

    def wait(self) -> float:
        """Return the time once the device has finished."""
        if not self.smoke:
            torch.cuda.synchronize()
        return time.perf_counter()

    def seconds(self, run: Callable[[], object]) -> np.ndarray:
        stamps = [self.wait()]
        for _ in range(self.runs + self.runs // 10):
            run()
            stamps.append(self.wait())
        return np.diff(stamps)[-self.runs :]  # the rest were to warm up

    def differences(self, outputs: list[dict[str, np.ndarray]]) -> dict[str, float]:
        masks = [ours[OUTPUT] - expected[OUTPUT] for ours, expected in zip(outputs, self.expected, strict=True)]
        return {"difference": float(np.abs(masks).max()), "gate_difference": gate_difference(outputs, self.expected)}

    @torch.no_grad()
    def measure(self, model: Callable, as_graph: bool = False) -> dict:
        """Check and time a model whose input is on the device already."""
        image = self.frames[0].to(self.device, copy=True)
        run = graphed(model, image) if as_graph else lambda: model(image)
        outputs = []
        for frame in self.frames:  # two, so that a graph that replays a stale input is caught
            image.copy_(frame)
            outputs.append(to_arrays(run()))
        return self.differences(outputs) | milliseconds(self.seconds(run))

    def eager_fp32(self) -> dict:
        return self.measure(Deployed(copy.deepcopy(self.network)).to(self.device))

    def eager_fp16(self) -> dict:
        model = for_speed(self.network, "fp16").to(self.device)
        if not self.smoke:
            return self.measure(model)
        with HalfOnCpu():
            return self.measure(model)

    def compiled_fp16_graph(self) -> dict:
        model = for_speed(self.network, "fp32" if self.smoke else "fp16").to(self.device)
        compiled = torch.compile(model, fullgraph=True, dynamic=False, backend="eager" if self.smoke else "inductor")
        return self.measure(compiled, as_graph=not self.smoke)

    def tensorrt_fp16(self) -> dict:
        missing = [name for name in ("cuda", "onnx", "onnxscript") if not find_spec(name)]
        missing += [] if any(map(find_spec, EXTRAS)) else ["tensorrt"]
        if missing or not find_spec("cuda.bindings"):
            return {"skipped": f"not installed: {', '.join(missing) or 'cuda-bindings'}"}
        info = ModelInfo(self.name, *self.size, "fp16")
        with tempfile.TemporaryDirectory() as folder:
            model, engine = Path(folder, "model.onnx"), Path(folder, "model.engine")
            model.write_bytes(to_onnx(for_speed(self.network, "fp16"), info))
            built = Builder("8.6" if self.smoke else "native").build(model, info, engine)
            result = {key: built[key] for key in ("library", "attention_blocks", "fused_attention_blocks", "kernels")}
            if self.smoke:
                return result | {"skipped": "built, but running it takes a GPU"}
            backend = TensorRtBackend(engine)
        images = self.frames[:, 0].numpy()
        differences = self.differences([backend.run_all(image) for image in images])
        with_copies = milliseconds(self.seconds(lambda: backend.run_all(images[0])))
        compute = milliseconds(backend.compute_seconds(self.runs))
        return result | {**differences, **compute, "with_copies": with_copies}

    def augmentation(self) -> dict:
        """Time the photometric augmentation of training batches on the device, and check it against the CPU's."""
        if missing := [name for name in ("cv2", "kornia") if not find_spec(name)]:
            return {"skipped": f"not installed: {', '.join(missing)}"}
        from gateseg.training.photometric.pipelines import DRONE_VIDEO

        (width, height), count = self.size, preset(self.name)["batch_size"]
        image = torch.randint(0, 256, (count, height, width, 3), dtype=torch.uint8)
        ones = torch.ones(count, 1, height // OUTPUT_STRIDE, width // OUTPUT_STRIDE)
        on_cpu = {"image": image, "target": ones, "valid": ones}
        on_device, seeds = {key: part.to(self.device) for key, part in on_cpu.items()}, itertools.count()

        def augmented(batch: dict, seed: int) -> torch.Tensor:
            batch = {key: part.clone() for key, part in batch.items()}
            DRONE_VIDEO(batch, [seed])
            return batch["image"]

        pairs = [(augmented(on_device, seed).cpu(), augmented(on_cpu, seed)) for seed in range(20)]
        difference = max((ours.float() - expected).abs().max().item() for ours, expected in pairs) / 255
        seconds = self.seconds(lambda: augmented(on_device, next(seeds)))
        return {"difference": difference, "images_per_s": round(count / float(seconds.mean()), 1)}

    def training(self) -> dict:
        """Time the network's own optimiser and schedule settings, on batches that need no loading."""
        settings, (width, height) = preset(self.name), self.size
        batch_size, accumulate, steps = (
            (2, 2, 2) if self.smoke else (settings["batch_size"], settings["accumulate"], 25)
        )
        image = torch.rand(batch_size, height, width, 3).permute(0, 3, 1, 2)
        target = (torch.rand(batch_size, 1, height // OUTPUT_STRIDE, width // OUTPUT_STRIDE) < 0.03).float()
        precision = "32-true" if self.smoke else "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
        module = Timed(build_network(self.name, self.size), settings["learning_rate"], self.wait)
        if not self.smoke:
            torch.cuda.reset_peak_memory_stats()
        lightning.Trainer(
            accelerator=self.device,
            devices=1,
            precision=precision,
            max_epochs=1,
            accumulate_grad_batches=accumulate,
            gradient_clip_val=settings["gradient_clip"],
            barebones=True,
        ).fit(module, iter([(image, target)] * (steps * accumulate)))
        stamps = module.stamps[accumulate - 1 :: accumulate][steps // 5 :]  # after each step, less the first few
        if not module.losses[-1].isfinite():
            raise FloatingPointError("the loss is not finite")
        return {
            "images_per_s": round((len(stamps) - 1) * accumulate * batch_size / (stamps[-1] - stamps[0]), 1),
            "batch": f"{accumulate}x{batch_size}",
            "precision": precision,
            "loss": [round(module.losses[index].item(), 3) for index in (0, -1)],
            "peak_gb": None if self.smoke else round(torch.cuda.max_memory_allocated() / 1e9, 1),
        }


class Timed(lightning.LightningModule):
    """The training step of `Segmenter`, which cannot be imported without the rest of gateseg's dependencies."""

    def __init__(self, network, learning_rate: float, clock: Callable[[], float]) -> None:
        super().__init__()
        self.network, self.learning_rate = network.to(memory_format=torch.channels_last), learning_rate
        self.clock, self.stamps, self.losses = clock, [], []

    def configure_optimizers(self):
        return make_optimizer(self.network, self.learning_rate)

    def training_step(self, batch, index):
        image, target = batch
        loss = edge_loss(self.network(image)[OUTPUT], target, torch.ones_like(target))
        self.losses.append(loss.detach())
        return loss

    def on_train_batch_end(self, *_) -> None:
        self.stamps.append(self.clock())


def graphed(model: Callable, image: torch.Tensor) -> Callable[[], dict]:
    """Capture a model as a CUDA graph that reads `image`."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # compiling and tuning cannot be captured
            model(image)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        outputs = model(image)

    def replay() -> dict:
        graph.replay()
        return outputs

    return replay


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--network", help="swinv2-b, or timm's name for another SwinV2")
    parser.add_argument("--size", type=int, nargs=2, metavar=("W", "H"), help="multiples of 32")
    parser.add_argument("--smoke", action="store_true", help="a small network on the CPU: the times mean nothing")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    name, size = ("swinv2_tiny_window8_256", (64, 64)) if args.smoke else ("swinv2-b", (256, 256))
    name, size = args.network or name, tuple(args.size or size)
    if any(side < 32 or side % 32 for side in size):
        parser.error("--size takes multiples of 32")
    if not args.smoke and not torch.cuda.is_available():
        parser.error("torch finds no GPU. --smoke tries the script on the CPU.")
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    torch.backends.cudnn.allow_tf32 = False  # so that the fp32 row is fp32

    bench, rows = Benchmark(name, size, args.smoke), {}
    device = "CPU" if args.smoke else torch.cuda.get_device_name()
    report = sys.stderr if args.json else sys.stdout
    print(f"{name} at {size[0]}x{size[1]} on {device}, torch {torch.__version__}; target {TARGET_MS} ms", file=report)
    # Compiling comes last, since it is the slowest: a run that is cut short has printed the rest.
    quick = bench.eager_fp32, bench.eager_fp16, bench.training, bench.augmentation
    for row in *quick, bench.tensorrt_fp16, bench.compiled_fp16_graph:
        try:
            rows[row.__name__] = row()
        except Exception as error:  # time on a GPU is scarce, so one failure must not cost the other rows
            traceback.print_exc()
            rows[row.__name__] = {"error": f"{type(error).__name__}: {error}"[:300]}
        print(f"{row.__name__:20}", *(f"{k}={v}" for k, v in rows[row.__name__].items()), file=report, flush=True)
    differences = [row.get(key, 0) for row in rows.values() for key in ("difference", "gate_difference")]
    passed = all("error" not in row for row in rows.values()) and np.max(differences).item() <= TOLERANCES["fp16"]
    if args.json:
        print(json.dumps({"network": name, "size": size, "device": device, "passed": passed, **rows}))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
