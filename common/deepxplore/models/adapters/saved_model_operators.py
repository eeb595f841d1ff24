"""The operators that a SavedModel may use unless code is allowed: those that only compute."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .trust import untrusted

_GROUPS = {
    "structure": """
        Assert Case CheckNumerics CheckNumericsV2 Const DisableCopyOnRead EnsureShape Enter Exit
        FakeParam Identity IdentityN If LoopCond Merge NextIteration NoOp OptionalFromValue
        OptionalGetValue OptionalHasValue OptionalNone PartitionedCall Placeholder
        PlaceholderWithDefault PreventGradient RefSwitch Snapshot StatefulPartitionedCall
        StatelessCase StatelessIf StatelessWhile StopGradient Switch While XlaCallModule XlaSharding
    """,
    "variables": """
        Assign AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp AssignVariableOp
        IsVariableInitialized ReadVariableOp ResourceGather ResourceGatherNd VarHandleOp
        VarIsInitializedOp Variable VariableShape VariableV2
    """,
    "arithmetic": """
        Abs Acos Acosh Add AddN AddV2 All Angle Any ApproxTopK ArgMax ArgMin Asin Asinh Atan Atan2
        Atanh BatchMatMul BatchMatMulV2 BatchMatMulV3 Bincount BitwiseAnd BitwiseOr BitwiseXor Cast
        Ceil Cholesky ClipByValue Complex ComplexAbs Conj Cos Cosh Cross Cumprod Cumsum
        CumulativeLogsumexp DenseBincount Digamma Div DivNoNan Einsum Equal Erf Erfc Erfinv Exp
        Expm1 FFT FFT2D Floor FloorDiv FloorMod Greater GreaterEqual IFFT IFFT2D IRFFT IRFFT2D Imag
        Inv Invert IsFinite IsInf IsNan L2Loss LeftShift Less LessEqual Lgamma LinSpace Log Log1p
        LogicalAnd LogicalNot LogicalOr MatMul MatrixDeterminant MatrixInverse MatrixSolve
        MatrixTriangularSolve Max Maximum Mean Min Minimum Mod Mul MulNoNan Neg NotEqual Pow Prod Qr
        RFFT RFFT2D Range Real RealDiv Reciprocal RightShift Rint Round Rsqrt SegmentMax SegmentMean
        SegmentMin SegmentProd SegmentSum Select SelectV2 Sign Sin Sinh Sqrt Square
        SquaredDifference Sub Sum Svd Tan TopKV2 TruncateDiv TruncateMod UnsortedSegmentMax
        UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum Xdivy Xlog1py Xlogy
    """,
    "arrays": """
        BatchToSpaceND Bitcast BroadcastArgs BroadcastGradientArgs BroadcastTo Concat ConcatOffset
        ConcatV2 DepthToSpace Diag DiagPart DynamicPartition DynamicStitch Empty ExpandDims Fill
        Gather GatherNd GatherV2 InvertPermutation ListDiff LowerBound MatrixBandPart
        MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 MirrorPad OneHot OnesLike Pack Pad PadV2
        ParallelDynamicStitch Rank Reshape ReverseSequence ReverseV2 Roll ScatterNd Shape ShapeN
        Size Slice SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice TensorScatterAdd
        TensorScatterUpdate TensorStridedSliceUpdate Tile Transpose Unique UniqueWithCounts Unpack
        UpperBound Where ZerosLike
    """,
    "networks": """
        AvgPool AvgPool3D BiasAdd BlockLSTM BlockLSTMV2 Conv Conv2D Conv2DBackpropInput Conv3D
        Conv3DBackpropInputV2 CudnnRNN CudnnRNNV2 CudnnRNNV3 DepthwiseConv2dNative Dequantize
        Dilation2D Elu FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars
        FakeQuantWithMinMaxVarsPerChannel FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3
        GRUBlockCell InTopKV2 LRN LSTMBlockCell LeakyRelu LogSoftmax MaxPool MaxPool3D MaxPoolV2
        MaxPoolWithArgmax QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4
        QuantizeV2 Relu Relu6 Selu Sigmoid Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign
        SparseSoftmaxCrossEntropyWithLogits Tanh
    """,
    "training, which some exports carry along": """
        ApplyAdam ApplyGradientDescent ApplyMomentum ApplyRMSProp AvgPoolGrad BiasAddGrad
        Conv2DBackpropFilter CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3
        DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput EluGrad
        FusedBatchNormGrad FusedBatchNormGradV3 HistogramSummary LeakyReluGrad MaxPoolGrad
        MergeSummary Relu6Grad ReluGrad ResourceApplyAdam ResourceApplyGradientDescent
        ResourceApplyKerasMomentum ResourceApplyMomentum RsqrtGrad ScalarSummary SigmoidGrad
        SqrtGrad StridedSliceGrad TanhGrad
    """,
    "sequences": """
        EmptyTensorList TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3
        TensorArrayV3 TensorArrayWriteV3 TensorListConcatV2 TensorListElementShape
        TensorListFromTensor TensorListGather TensorListGetItem TensorListLength TensorListPopBack
        TensorListPushBack TensorListReserve TensorListSetItem TensorListStack
    """,
    "chance, for dropout and augmentation": """
        Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt RngReadAndSkip
        StatelessRandomGetAlg StatelessRandomGetKeyCounter StatelessRandomNormal
        StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformFullIntV2
        StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformV2
        StatelessTruncatedNormalV2 TruncatedNormal
    """,
    "pictures and sound": """
        AdjustContrastv2 AdjustHue AdjustSaturation AudioSpectrogram CombinedNonMaxSuppression
        CropAndResize DecodeImage DecodeJpeg DecodePng DecodeRaw ExtractImagePatches HSVToRGB
        ImageProjectiveTransformV2 ImageProjectiveTransformV3 Mfcc NonMaxSuppressionV3
        NonMaxSuppressionV4 NonMaxSuppressionV5 RGBToHSV ResizeArea ResizeBicubic ResizeBilinear
        ResizeNearestNeighbor ScaleAndTranslate
    """,
    "categories": """
        Bucketize HashTable HashTableV2 InitializeTableV2 LookupTableExportV2 LookupTableFindV2
        LookupTableImportV2 LookupTableInsertV2 LookupTableSizeV2 MutableHashTableV2 ParseExample
        ParseExampleV2 RaggedBincount RaggedGather RaggedRange RaggedTensorToSparse
        RaggedTensorToTensor SparseBincount SparseCross SparseCrossHashed SparseFillEmptyRows
        SparseReorder SparseReshape SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum
        SparseSlice SparseTensorDenseMatMul SparseToDense
    """,
    "text": """
        AsString ReduceJoin RegexReplace ShardedFilename StaticRegexFullMatch StaticRegexReplace
        StringFormat StringJoin StringLength StringLower StringSplitV2 StringStrip
        StringToHashBucketFast StringToHashBucketStrong StringToNumber Substr
    """,
}
ALLOWED = frozenset(name for group in _GROUPS.values() for name in group.split())
# Every SavedModel holds the means to save and restore its own variables.
_SAVING, _RESTORING = ("SaveV2", "MergeV2Checkpoints"), ("RestoreV2",)
_CONSOLE = (b"stdout", b"stderr", b"log(info)", b"log(warning)", b"log(error)")


def screen(path: Path) -> None:
    """Refuse a saved_model.pb with operators that are not known to be harmless."""
    if refused := ", ".join(sorted(set(_refused_operators(path.read_bytes())))):
        raise untrusted(f"{path.parent} uses {refused}, which may run code or touch files")


def _refused_operators(content: bytes) -> Iterator[str]:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    from .engines.tensorflow import tf

    for meta in SavedModel.FromString(content).meta_graphs:
        functions = meta.graph_def.library.function
        calls = {function.signature.name for function in functions} - vars(tf.raw_ops).keys()
        known = {*ALLOWED, *calls, *_SAVING, *_RESTORING}
        for node in (*meta.graph_def.node, *(node for f in functions for node in f.node_def)):
            # An attribute that has its default, here stderr, may be left out.
            stream = node.attr["output_stream"].s if "output_stream" in node.attr else b"stderr"
            if node.op not in known and not (node.op == "PrintV2" and stream in _CONSOLE):
                yield node.op
        run = [out.name for sig in meta.signature_def.values() for out in sig.outputs.values()]
        run += [name for group in meta.collection_def.values() for name in group.node_list.value]
        yield from _within_reach(meta, _SAVING, [*run, meta.saver_def.restore_op_name])
        yield from _within_reach(meta, _RESTORING, run)


def _within_reach(meta: Any, operators: tuple[str, ...], roots: list[str]) -> Iterator[str]:
    """Those of `operators` that the `roots` depend on, or that a function or object could call."""
    nodes = defaultdict(list)
    for node in meta.graph_def.node:
        nodes[node.name].append(node)
    reached, waiting = [], list(roots)
    while waiting:
        for node in nodes.pop(waiting.pop().lstrip("^").partition(":")[0], ()):
            reached.append(node)
            waiting += node.input
    yield from (node.op for node in reached if node.op in operators)

    library = meta.graph_def.library
    callers = [*reached, *(node for function in library.function for node in function.node_def)]
    callers = [node for node in callers if node.op != "Const"]
    callers += [meta.object_graph_def, *library.gradient, *library.registered_gradients]
    mentions = b"".join(caller.SerializeToString() for caller in callers)
    for function in library.function:
        used = [node.op for node in function.node_def if node.op in operators]
        if used and function.signature.name.encode() in mentions:
            yield from used
