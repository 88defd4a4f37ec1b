"""Names that libraries import as they load, for things that we lack. To use one raises."""

from typing import Any, NoReturn

from minigrad.pytorch.missing import unsupported

_NAMES = {
    "": "PyTorchFileReader ScriptModule",
    "_C": "Graph Value _TensorMeta",
    "_custom_ops": "",
    "_dynamo": "OptimizedModule",
    "_dynamo._trace_wrapped_higher_order_op": "TransformGetItemToIndex",
    "_dynamo.eval_frame": "OptimizedModule",
    "ao.quantization": "DeQuantStub QuantStub",
    "autograd.graph": "save_on_cpu",
    "cuda": "CUDAGraph Stream StreamContext graph stream",
    "distributed": "ProcessGroup ReduceOp all_gather group",
    "distributed._tensor": "DTensor",
    "distributed.algorithms.join": "Join",
    "distributed.fsdp": "FullyShardedDataParallel",
    "distributed.nn": "",
    "distributed.optim": "ZeroRedundancyOptimizer",
    "distributed.tensor": "DTensor",
    "distributions": "Geometric Pareto",
    "fx": "Graph GraphModule Node Proxy Tracer",
    "fx.graph_module": "_CodeOnlyModule _USER_PRESERVED_ATTRIBUTES_KEY _copy_attr",
    "fx.node": "Argument Node Target",
    "fx.proxy": "Proxy",
    "hub": "download_url_to_file load_state_dict_from_url",
    "nested": "nested_tensor",
    "nn.attention.flex_attention": (
        "AuxRequest BlockMask _DEFAULT_SPARSE_BLOCK_SIZE create_block_mask flex_attention"
    ),
    "nn.parallel.distributed": "",
    "overrides": "TorchFunctionMode",
    "utils._pytree": "_dict_flatten_with_keys",
    "utils.data.dataloader": "_BaseDataLoaderIter _MultiProcessingDataLoaderIter",
    "utils.model_zoo": "load_url",
}


class FlopCounterMode:
    """Summaries of a model make one whether or not they go on to count. To count raises."""

    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def __enter__(self) -> NoReturn:
        raise NotImplementedError("minigrad does not count operations. mg.profile times them.")

    def __exit__(self, *exception: object) -> None:
        pass

    def get_total_flops(self) -> int:
        return 0

    def get_flop_counts(self) -> dict[str, Any]:
        return {}


NAMES: dict[str, dict[str, Any]] = {path: unsupported(path, x) for path, x in _NAMES.items()}
NAMES["utils.flop_counter"] = {"FlopCounterMode": FlopCounterMode}
