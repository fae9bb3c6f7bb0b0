"""The table of cases: an operation, its inputs, and the attributes that they do not imply."""

from typing import NamedTuple

import numpy as np

from loopwise.graph.nodes import TensorShape
from loopwise.graph.operations.registry import OPERATIONS
from loopwise.graph.values import Opaque

f2, f4, f8, c8, c16 = map(np.dtype, ("f2", "f4", "f8", "c8", "c16"))
i1, i2, i4, i8, u1, u4, b1 = map(np.dtype, ("i1", "i2", "i4", "i8", "u1", "u4", "?"))
nan, inf = np.nan, np.inf
rng = np.random.default_rng(0)


def as_input(x):
    """As in TensorFlow, Python's numbers have 32 bits. A tuple is the inputs of a list port."""
    if isinstance(x, tuple):
        return [as_input(item) for item in x]
    if isinstance(x, bytes):
        return np.array(x, object)
    if isinstance(x, int | float | list):
        x = np.array(x)
        x = x.astype({"i": i4, "f": f4 if x.size else i4}.get(x.dtype.kind, x.dtype))
    if isinstance(x, np.ndarray):
        x.flags.writeable = False
    return x


class Case(NamedTuple):
    op: str
    inputs: list
    attrs: dict

    @property
    def flat_inputs(self):
        return [x for port in self.inputs for x in (port if isinstance(port, list) else [port])]

    def function(self):
        """From a flat sequence of inputs to a list of outputs, as an engine would call it."""
        operation = OPERATIONS[self.op]
        options = operation.options(self.all_attrs())
        return lambda *xs: operation.flattened(
            operation.function(*operation.grouped(xs), **options)
        )

    def all_attrs(self):
        dtypes = [Opaque.string if x.dtype == object else x.dtype for x in self.flat_inputs]
        return OPERATIONS[self.op].implied_attrs(dtypes) | self.attrs


CASES, ERRORS, REFUSALS = [], [], []


def case(ops, *inputs, into=CASES, **attrs):
    into.extend(Case(op, [as_input(x) for x in inputs], attrs) for op in ops.split())


def error(ops, *inputs, **attrs):
    """TensorFlow rejects it too."""
    case(ops, *inputs, into=ERRORS, **attrs)


def refusal(ops, *inputs, **attrs):
    case(ops, *inputs, into=REFUSALS, **attrs)


def normal(*shape, dtype=f4):
    x = rng.normal(size=shape)
    return np.array(x + 1j * rng.normal(size=shape) if dtype.kind == "c" else x, dtype)


def unit(*shape, dtype=f4):
    return rng.uniform(0.1, 0.9, shape).astype(dtype)


def whole(*shape, dtype=i4, low=-9, high=10):
    return rng.integers(low, high, shape).astype(dtype)


def typed(x, dtype):
    return np.array(x, dtype)


X, Y, ROW, CUBE = normal(3, 4), normal(3, 4), normal(4), normal(2, 3, 4)
Z, W = normal(3, 4, dtype=c8), normal(3, 4, dtype=c8)
INTS, EMPTY = whole(3, 4), normal(0, 3)
EDGES = typed([0, -0.0, 0.5, -1.5, 2.5, 6, 100, -100, inf, -inf, nan], f4)

# Values

case("Const", value=X, dtype=f4)
case("NoOp")
case("Identity Snapshot DeepCopy GuaranteeConst StopGradient PreventGradient", X)
case("XlaSharding", X, sharding="", unspecified_dims=[])
case("_EagerConst", X)
case("IdentityN", (X, 1))
case("PlaceholderWithDefault EnsureShape", X, shape=TensorShape((3, None)))
error("EnsureShape", X, shape=TensorShape((None, 3)))
case("CheckNumerics CheckNumericsV2", X, message="x")
error("CheckNumerics", EDGES, message="x")
case("Assert", True, (X, 2))
error("Assert", False, (X, 2))
case("Print", X, (ROW,), message="row")
refusal("Print", X, (ROW,), first_n=1)
case("PrintV2", b"text")
refusal("PrintV2", b"text", output_stream="file://log")
case("StringFormat", (7, 2.5), template="{} and {}", placeholder="{}")

# Elementwise

case("Neg Abs Sign Square Exp Expm1 Sin Cos Tan Sinh Cosh Tanh Atan Asinh Reciprocal Inv", X)
case("Sqrt Rsqrt Log Log1p Asin Acos Atanh Erfinv Ndtri Lgamma Digamma", unit(5, dtype=f8))
case("Erf Erfc BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1", X)
SECOND_KIND = "BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1"
case(f"{SECOND_KIND} Dawsn Expint FresnelSin FresnelCos Spence", typed([0.1, 0.9, 1, 2.5, 9], f8))
case(f"{SECOND_KIND} Dawsn Expint FresnelSin FresnelCos Spence", [-2.5, 0.5, 3])
case(f"{SECOND_KIND} Expint Spence Lgamma", typed([-inf, 0, inf, nan], f8))
case("Igamma Igammac", [[-1.0], [0], [2]], [-1.0, 0, 0.5])
case("Betainc", [0.0, 1, 2], [1.0, 0, 2], [0.5, 0.5, 0.5])
case("Zeta", typed([[1.5], [2], [7]], f8), typed([0.25, 1, 30], f8))
case("Polygamma", typed([[0], [1], [4]], f8), typed([0.25, -1.5, 30], f8))
case("Zeta Polygamma", [[-1.0], [0], [1], [2], [2.5], [3]], [-2.0, -1.5, 0, 0.5])
case("IgammaGradA", typed([[0.5], [3], [20]], f8), typed([0.25, 2, 25], f8))
case("IgammaGradA", [[-1.0], [0], [2]], [-1.0, 0, 0.5, inf])
case("Acosh", 1 + unit(5))
case("Sign Floor Ceil Rint Round IsNan IsInf IsFinite", EDGES)
case("Neg Abs Sign Square Round Invert PopulationCount", INTS)
case("Sign Exp Sqrt Rsqrt Conj Real Imag Angle ComplexAbs", Z)
case("Real", Z.astype(c16), Tout=f8)
case("Complex", X, ROW)
case("Erf Sigmoid Rsqrt Relu", unit(4, dtype=f2))
case("Add AddV2 Sub Mul Div RealDiv Maximum Minimum Atan2 NextAfter SquaredDifference", X, ROW)
case("AddV2 Mul Sub", 2**31 - 1, -5)
case("AddV2 RealDiv Maximum FloorDiv FloorMod", 7.5, -2.0)
case("Add Equal", b"a", b"b")
case("SquaredDifference RealDiv TanhGrad SigmoidGrad SqrtGrad RsqrtGrad InvGrad", Z, W)
case("TanhGrad SigmoidGrad SqrtGrad RsqrtGrad ReciprocalGrad", X, Y)
case("SqrtGrad RsqrtGrad ReciprocalGrad InvGrad", EDGES, np.zeros_like(EDGES))
case("Maximum Minimum", EDGES, 1.0)
case("Pow", unit(3, 4), ROW)
case("Pow", INTS, [0, 1, 2, 3])
error("Pow", 2, -1)
DIVISIONS = "Div TruncateDiv FloorDiv FloorMod Mod TruncateMod"
case(DIVISIONS, [[7], [-7], [6], [0]], [2, -2, 3])
case(DIVISIONS, [[7.5], [-7.25], [1.0]], [2.0, -2.0, 0.1])
error(DIVISIONS, [1, 2], [1, 0])
error("FloorDiv", 1, 0)
case("DivNoNan MulNoNan", [1.0, inf, nan, 0, 3], [0.0, 0, 0, 0, 2])
case("Xdivy Xlogy Xlog1py", [0.0, 0, 0, 3], [0.0, -1, nan, 2])
case("Igamma Igammac", 3 * unit(4), 3 * unit(4))
case("Betainc", 3 * unit(4), 3 * unit(4), unit(4))
case("AddN", (X, Y, X))
error("AddN", (X, ROW))
case("ClipByValue", EDGES[:-1], -1.0, 2.0)
case("Less LessEqual Greater GreaterEqual Equal NotEqual", INTS, INTS[0])
case("BitwiseAnd BitwiseOr BitwiseXor", INTS, INTS[0])
case("Equal NotEqual", X, normal(3), incompatible_shape_error=False)
error("Equal AddV2", X, normal(3))
case("ApproximateEqual", X, Y, tolerance=0.5)
case("LogicalAnd LogicalOr", X > 0, ROW > 0)
case("LogicalNot", X > 0)
case("LeftShift RightShift", [[-77], [77]], [-1, 0, 3, 31, 32, 40])
case("RightShift", typed([200, 7], u1), typed([9, 1], u1))
case("SelectV2", ROW > 0, X, 1.0)
for condition in (True, X > 0, [True, False, True]):
    case("Select", condition, X, Y)
error("Select", ROW > 0, X, Y)
for x, dtype in ((3 * X, i4), (INTS, b1), (INTS, u1), (X > 0, f8), (Z, f4), (X, c16), (1.5, f4)):
    case("Cast", x, DstT=dtype)
refusal("Cast", X, DstT=f2, Truncate=True)
for x in (0, 2.5, False, [0], EMPTY, b"", b"a"):
    case("ToBool", x)
case("Bitcast", X, type=i4)
case("Bitcast", 1.5, type=u4)
case("Bitcast", typed([2**31 + 2**29], u4), type=f4)
case("Bitcast", X.T, type=u1)
case("Bitcast", 258, type=i2)
case("Bitcast", whole(3, 2), type=i8)
error("Bitcast", whole(3, 4), type=i8)

# Reductions

case("Sum Prod Max Min Mean EuclideanNorm", CUBE, [0, -1], keep_dims=True)
case("Sum Prod Max Min Mean", INTS, 1)
case("Sum Prod Max Min Mean", EMPTY, [0])
case("Max Mean", whole(0, 2), [0])
case("Sum Max Mean", X, [])
case("Sum Mean", typed([100, 100, 101], i1), 0)
case("Sum Max", 2.0, [])
case("Max Min", EDGES, 0)
case("Mean EuclideanNorm", Z, 0)
error("Sum", X, 2)
error("Sum", X, [1, -1])
case("All Any", CUBE > -1, [1])
case("All Any", EMPTY > 0, 0, keep_dims=True)
case("ArgMax ArgMin", whole(3, 8, high=-6), -1)
case("ArgMax", CUBE, typed(1, i8), output_type=i4)
error("ArgMax", EMPTY, 0)
case("Cumsum Cumprod CumulativeLogsumexp", X, 0)
case("Cumsum Cumprod CumulativeLogsumexp", X, -1, exclusive=True, reverse=True)
case("Cumsum", INTS, 1, reverse=True)
case("Cumsum", EMPTY, 0, exclusive=True)
UNSORTED = "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin"
case(UNSORTED, CUBE, [[0, 3, -1], [3, 0, 1]], 5)
case("UnsortedSegmentMax", INTS, [2, 0, 2], 3)
error("UnsortedSegmentSum", X, [0, 1, 2], 2)
case("SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean", X, [0, 2, 2])
case("SegmentMean", INTS, [1, 1, 1])
error("SegmentSum", X, [1, 0, 1])
case("Bincount", [1, 1, 7, 0], 3, ROW)
case("Bincount", [1, 1, 2, 0], 4, [])
case("DenseBincount", [1, 1, 7, 0], 3, ROW)
case("DenseBincount", [[1, 1, 2], [0, 5, 0]], 3, [], binary_output=True)
case("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", X, [2, 0, 2, 1], [0, 0, 0, 2])
case("NthElement", X, 1)
case("NthElement", X, 1, reverse=True)
SPARSE = [f"SparseSegment{name}" for name in ("Sum", "Mean", "SqrtN")]
for name in SPARSE:
    case(f"{name}WithNumSegments", X, [2, 0, 2, 1], [0, 0, 0, 2], 5)
    case(f"{name}Grad", X, [4, 0, 4, 1], [2, 0, 2, 2], 6)
case("SparseSegmentSum", INTS, [2, 0, 2, 1], [0, 0, 0, 2])
error("SparseSegmentSumWithNumSegments", X, [0], [2], 2)
error("SparseSegmentMeanGrad", X, [4], [0], 4)
error("SparseSegmentMeanGrad", X, [0], [3], 4)
case("TopK", X, k=2)
case("TopKV2", whole(3, 20, high=-6), 9)
case("TopKV2", ROW, 0, index_type=i8)
error("TopKV2", ROW, 5)
case("InTopKV2", [[1.0, 1, 0], [0, 1, 2], [0, 1, 2], [nan, 1, 0]], [1, 0, 5, 1], 1)
case("LowerBound UpperBound", np.sort(INTS), INTS[:, :2])
case("Bucketize", [-1.0, 0, 0.1, 5], boundaries=(0.0, 0.1, 1.0))

# Shapes

for x in (CUBE, 1.0):
    case("Shape Size Rank ZerosLike OnesLike", x)
case("Shape Size", EMPTY, out_type=i8)
case("ShapeN", (X, ROW))
case("BroadcastArgs BroadcastGradientArgs", [2, 1, 1, 4], [3, 1, 1])
case("BroadcastGradientArgs", [1, 3], [1, 3])
case("BroadcastGradientArgs", [1, 3], [3])
case("BroadcastGradientArgs", [], [2, 3])
error("BroadcastArgs BroadcastGradientArgs", [2], [3])
case("Fill", [2, 3], 1.5)
case("Fill", [], True)
error("Fill", [-1], 1.5)
case("Empty", [2, 3], dtype=f8, init=True)
case("Range", 2, 11, 3)
case("Range", 3, 3, -1)
case("Range", 1.0, -0.2, -0.25)
error("Range", 3, 0, 1)
error("Range", 0, 3, 0)
case("LinSpace", 1.0, 2.0, 5)
case("LinSpace", 1.0, 2.0, 1)
case("OneHot", [[0, -1], [2, 3]], 3, 5.0, -1.0)
case("OneHot", [[0, -1], [2, 3]], 3, True, False, axis=1)
case("Reshape", CUBE, [-1, 6])
case("Reshape", [1.0], [])
case("Reshape", normal(0, 3, 2), [0, -1, 3])
case("Reshape", EMPTY, [-1, 2])
error("Reshape", X, [-2, 6])
error("Reshape", X, [5, -1])
case("Squeeze", normal(1, 3, 1))
case("Squeeze", normal(1, 3, 1), squeeze_dims=(-1,))
error("Squeeze", X, squeeze_dims=(0,))
case("ExpandDims", X, -1)
case("ExpandDims", X, [1])
case("ExpandDims", 1, 0)
error("ExpandDims", X, 3)
case("BroadcastTo", ROW, [2, 3, 4])
case("Transpose", CUBE, [2, 0, 1])
case("ConjugateTranspose", Z, [1, 0])
case("ReverseV2", CUBE, [0, -1])
case("ReverseV2", CUBE, [])
case("Reverse", CUBE, [False, True, True])
case("Roll", CUBE, [1, -5, 1], [1, -1, 1])
case("Tile", X, [2, 3])
case("Tile", X, [0, 1])
error("Tile", X, [2])
case("Pad", X, [[1, 0], [2, 3]])
case("PadV2", INTS, [[1, 0], [2, 3]], 7)
error("Pad", X, [[-1, 0], [0, 0]])
for mode in ("REFLECT", "SYMMETRIC"):
    case("MirrorPad", X, [[2, 0], [1, 3]], mode=mode)
error("MirrorPad", X, [[3, 0], [0, 0]], mode="REFLECT")
case("SpaceToBatchND", normal(2, 3, 5, 2), [2, 3], [[1, 0], [0, 1]])
case("SpaceToBatchND", normal(2, 4, 3), [2], [[0, 0]])
case("BatchToSpaceND", normal(12, 2, 2, 2), [2, 3], [[1, 0], [0, 1]])
case("SpaceToDepth DepthToSpace", normal(2, 4, 2, 8), block_size=2)
error("SpaceToDepth DepthToSpace", normal(1, 3, 2, 6), block_size=2)

# Slicing

for axis in (0, -1):
    case("Pack", (X, Y), axis=axis)
case("Pack", (1, 2, 3))
case("Pack", (b"a", b"bc"))
error("Pack", (X, ROW))
case("Unpack", X, num=4, axis=-1)
error("Unpack", X, num=4)
case("ConcatV2", (X, normal(3, 0), normal(3, 2)), -1)
case("Concat", 0, (X, Y))
case("ConcatOffset", 1, ([2, 3], [2, 1], [2, 5]))
case("Split", -1, X, num_split=2)
error("Split", 0, X, num_split=2)
case("SplitV", X, [1, -1, 0], 1, num_split=3)
error("SplitV", X, [1, 1], 1, num_split=2)
case("Slice", CUBE, [1, 1, 4], [1, -1, 0])
case("Slice", X, [1, 2], [2, -1])
error("Slice", X, [1, 2], [3, 1])
case("StridedSlice", CUBE, [0, -1, 9], [9, -9, 0], [1, -1, -2])
case("StridedSlice", CUBE, [1, 1], [0, 1], [1, -1], begin_mask=2, end_mask=3)
case("StridedSlice", ROW, [-1], [0], [1], shrink_axis_mask=1)
error("StridedSlice", ROW, [4], [5], [1], shrink_axis_mask=1)
error("StridedSlice", ROW, [0], [5], [0])
KEY = [1, 0, 0, 1], [2, 0, 0, 4], [1, 1, 1, 2]
MASKS = {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4}
case("StridedSlice", CUBE, *KEY, **MASKS)
case("StridedSliceGrad", [2, 3, 4], *KEY, normal(1, 3, 2), **MASKS)
case("TensorStridedSliceUpdate", CUBE, *KEY, normal(1, 3, 2), **MASKS)

# Indexing

case("Gather", X, [[2, 0], [2, 1]])
case("GatherV2", CUBE, [[3], [0]], -1)
case("GatherV2", CUBE, 2, 1)
case("GatherV2", X, [], 0)
case("GatherV2", normal(2, 3, 4, 2), whole(2, 5, 1, low=0, high=4), 2, batch_dims=1)
case("GatherV2", CUBE, whole(2, 3, 2, low=0, high=4), 2, batch_dims=-1)
for index in (-1, 3, [0, -1], [0, 3]):
    error("GatherV2", X, index, 0)
for indices in ([[1, 2], [0, 0]], [1, 2, 3], [[[1]], [[0]]], whole(2, 0)):
    case("GatherNd", CUBE, indices)
error("GatherNd", CUBE, [[0, 3]])
refusal("GatherNd", CUBE, [[0, 3]], bad_indices_policy="IGNORE")
SCATTERS = "TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax"
case(f"{SCATTERS} TensorScatterUpdate", CUBE, [[1, 2], [0, 0], [1, 2]], X)
case("TensorScatterUpdate", X, [[1, 2]], [5.0])
error("TensorScatterUpdate", X, [1, 2], [5.0, 6.0])
error("TensorScatterAdd", ROW, [[-1]], [1.0])
error("ScatterNd", [4, 0, 4], ROW[:3], [5])
case("SparseToDense", [[0, 1], [2, 0]], [3, 2], [1.0, 2], -1.0)
case("SparseToDense", [1, 3], [5], 7, 0)
error("SparseToDense", [1, 5], [5], 7, 0)
case("ScatterNd", [[4], [0], [4]], X, [5, 4])
case("InvertPermutation", [2, 0, 3, 1])
error("InvertPermutation", [1, 1])
case("ReverseSequence", CUBE, [2, 0, 3, 1], seq_dim=1, batch_dim=2)
error("ReverseSequence", X, [1, 5, 1], seq_dim=1)
for x in (X > 0, INTS[0]):
    case("Where", x)
case("Unique UniqueWithCounts", [5, 3, 5, 9, 3, 3, 1])
case("ListDiff", [5, 3, 5, 9, 1], [3, 1])
case("DynamicPartition", CUBE, [[0, 2, 0], [2, 2, 0]], num_partitions=3)
case("DynamicPartition", ROW, 1, num_partitions=2)
error("DynamicPartition", X, [0, 2, 0], num_partitions=2)
case("DynamicStitch", ([2, 0, 1], 2), (X, ROW))
case("ParallelDynamicStitch", ([[3, 0]], [[1], [2]]), ([[1, 2]], [[3], [4]]))

# Linear algebra

SQUARE = normal(2, 3, 3, dtype=f8) + 3 * np.eye(3)
POSITIVE, TALL = SQUARE @ SQUARE.mT, normal(2, 3, 2, dtype=f8)
case("MatMul", X, Y, transpose_a=True)
case("MatMul", INTS, INTS, transpose_b=True)
case("MatMul", EMPTY, EMPTY, transpose_a=True)
error("MatMul", X, ROW)
case("BatchMatMul", Z, W, adj_x=True)
case("BatchMatMulV2", CUBE, X, adj_y=True)
case("BatchMatMulV3", whole(2, 3, dtype=i1) * 9, whole(3, 2, dtype=i1) * 9, Tout=i4)
case("Einsum", (CUBE, X), equation="...ij,kj->...ki")
case("Einsum", (SQUARE,), equation="bii->b")
case("Einsum", (INTS,), equation="ij->j")
refusal("Einsum", (ROW,), equation="i->ii")
case("Cross", normal(2, 3), normal(2, 3))
case("MatrixInverse MatrixDeterminant LogMatrixDeterminant", SQUARE)
case("MatrixInverse", Z[:, :3], adjoint=True)
error("MatrixInverse", np.zeros((2, 2)))
case("MatrixSolve MatrixTriangularSolve", SQUARE, TALL)
case("MatrixTriangularSolve", SQUARE, TALL, lower=False, adjoint=True)
case("Cholesky SelfAdjointEigV2", POSITIVE)
case("SelfAdjointEigV2", POSITIVE, compute_v=False)
case("Qr Svd", TALL)
case("Qr", TALL, full_matrices=True)
case("Svd", TALL, compute_uv=False)
case("MatrixBandPart", CUBE, 1, -1)
case("MatrixBandPart", X > 0, 0, 1)
case("Diag MatrixDiag MatrixDiagPart", X)
case("DiagPart", normal(2, 3, 2, 3))
case("MatrixSetDiag", CUBE, normal(2, 3))
case("MatrixSetDiagV2 MatrixSetDiagV3", CUBE, normal(2, 2), -1)
case("MatrixDiagV2 MatrixDiagV3", X, 1, -1, -1, 9.0)
case("MatrixDiagV3", X, [-1, -1], -1, 6, 0.0)
case("MatrixDiagPartV2 MatrixDiagPartV3", CUBE, 2, 0.0)
refusal("MatrixDiagPartV3", CUBE, [0, 1], 0.0)

case("XlaEinsum", X, Y, equation="ab,cb->ac")

# Fourier transforms

case("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", normal(2, 3, 4, dtype=c8))
case("FFT IFFT", normal(7, dtype=c16))
case("FFT", normal(2, 0, dtype=c8))
error("FFT3D", Z)
for suffix, lengths in ("", [4]), ("", [3]), ("2D", [2, 4]), ("3D", [2, 3, 3]):
    case(f"RFFT{suffix}", CUBE, lengths)
    case(f"IRFFT{suffix}", normal(2, 3, 3, dtype=c8), lengths)
case("RFFT", X.astype(f8), [4], Tcomplex=c16)
case("IRFFT", Z.astype(c16), [6], Treal=f8)
error("RFFT", X, [5])
error("IRFFT", Z, [8])
error("RFFT2D", X, [2])

# Networks

case("Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus", EDGES)
case("Softsign Softmax LogSoftmax L2Loss BiasAddGrad", 9 * CUBE)
case("Relu Relu6", INTS)
case("LeakyRelu", X.astype(f8), alpha=1.5)
case("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", X, 5 * Y)
case("Softmax LogSoftmax", [[1000.0, 0, -inf]])
case("BiasAdd BiasAddV1", CUBE, ROW)
case("BiasAdd", CUBE, normal(3), data_format="NCHW")
case("BiasAddGrad", CUBE, data_format="NCHW")
error("BiasAdd", X, [1.0])
case("SoftmaxCrossEntropyWithLogits", X, unit(3, 4))
case("SparseSoftmaxCrossEntropyWithLogits", X, [3, 0, 1])
error("SparseSoftmaxCrossEntropyWithLogits", X, [4, 0, 1])

IMAGES, VOLUMES = normal(2, 6, 7, 4), normal(1, 4, 5, 3, 2)
SAME = {"strides": (1, 2, 3, 1), "padding": "SAME"}
VALID = {"strides": (1, 1, 2, 1), "padding": "VALID"}
EXPLICIT = VALID | {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 1, 0, 0, 1, 0, 0)}
DEEP = {"strides": (1, 2, 1, 2, 1), "padding": "SAME"}
FILTERS = normal(3, 2, 4, 2)
for window, positions in ((SAME, (3, 3)), (VALID, (4, 3)), (EXPLICIT, (5, 4))):
    case("Conv2D", IMAGES, FILTERS, **window)
    case("Conv2DBackpropInput", [2, 6, 7, 4], FILTERS, normal(2, *positions, 2), **window)
    case("Conv2DBackpropFilter", IMAGES, [3, 2, 4, 2], normal(2, *positions, 2), **window)
    case("MaxPool", IMAGES - 3, ksize=(1, 3, 2, 1), **window)
case("Conv2D", IMAGES, FILTERS, strides=(1, 1, 1, 1), padding="SAME", dilations=(1, 2, 3, 1))
case("Conv2D", IMAGES, normal(2, 2, 2, 6), **SAME)
case("Conv2DBackpropInput", [6, 7], FILTERS, normal(2, 3, 3, 2), **SAME)
error("Conv2D", IMAGES, normal(2, 2, 3, 6), **SAME)
error("Conv2D", IMAGES, normal(9, 2, 4, 6), **VALID)
error("Conv2DBackpropInput", [2, 6, 7, 4], FILTERS, normal(2, 4, 3, 2), **SAME)
case("Conv3D", VOLUMES, normal(2, 3, 2, 2, 3), **DEEP)
DY = normal(1, 2, 5, 2, 3)
case("Conv3DBackpropInputV2", [1, 4, 5, 3, 2], normal(2, 1, 2, 2, 3), DY, **DEEP)
case("Conv3DBackpropFilterV2", VOLUMES, [2, 3, 2, 2, 3], DY, **DEEP)
EVEN, DY = {"strides": (1, 2, 2, 1), "padding": "SAME"}, normal(2, 3, 4, 8)
case("DepthwiseConv2dNative", IMAGES, FILTERS, **EVEN)
case("DepthwiseConv2dNativeBackpropInput", [2, 6, 7, 4], FILTERS, DY, **EVEN)
case("DepthwiseConv2dNativeBackpropFilter", IMAGES, [3, 2, 4, 2], DY, **EVEN)
case("ExtractImagePatches", IMAGES, ksizes=(1, 2, 3, 1), rates=(1, 2, 1, 1), **SAME)
case("AvgPool", IMAGES, ksize=(1, 3, 2, 1), **SAME)
case("AvgPool", IMAGES, ksize=(1, 6, 7, 1), **VALID)
case("MaxPoolV2", whole(1, 4, 5, 2), [1, 2, 2, 1], [1, 2, 2, 1], padding="SAME")
refusal("MaxPool", IMAGES, ksize=(1, 1, 1, 2), strides=(1, 1, 1, 2), padding="VALID")
case("MaxPool3D AvgPool3D", VOLUMES, ksize=(1, 2, 3, 2, 1), **DEEP)
DY = normal(2, 3, 3, 4)
case("MaxPoolGrad", np.rint(IMAGES), DY, DY, ksize=(1, 3, 2, 1), **SAME)
WINDOW = {"ksize": (1, 3, 2, 1), **SAME}
TIED, SLOPES = np.rint(IMAGES), normal(2, 6, 7, 4)
POOLED = Case("MaxPool", [TIED], WINDOW).function()(TIED)[0]
case("MaxPoolGradV2", TIED, POOLED, DY, [1, 3, 2, 1], [1, 2, 3, 1], padding="SAME")
case("MaxPoolGradGrad", TIED, POOLED, SLOPES, **WINDOW)
case("MaxPoolGradGradV2", TIED, POOLED, SLOPES, [1, 3, 2, 1], [1, 2, 3, 1], padding="SAME")
case("AvgPoolGrad", [2, 6, 7, 4], DY, ksize=(1, 3, 2, 1), **SAME)
DY = normal(1, 2, 5, 2, 2)
POOL = Case("MaxPool3D", [VOLUMES], DEEP | {"ksize": (1, 2, 1, 2, 1)})
case("MaxPool3DGrad", VOLUMES, *POOL.function()(VOLUMES), DY, ksize=(1, 2, 1, 2, 1), **DEEP)
TIED = np.rint(VOLUMES)
case("MaxPool3DGrad", TIED, *POOL.function()(TIED), DY, **POOL.attrs)
case("MaxPool3DGradGrad", TIED, *POOL.function()(TIED), normal(*TIED.shape), **POOL.attrs)
case("AvgPool3DGrad", [1, 4, 5, 3, 2], DY, ksize=(1, 2, 1, 2, 1), **DEEP)

STATISTICS, NONE = (normal(4), unit(4)), normal(0)
NORMS = "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"
case(NORMS, IMAGES, ROW, X[0], *STATISTICS, is_training=False, epsilon=0.125)
case("FusedBatchNorm", IMAGES, ROW, X[0], NONE, NONE)
case("FusedBatchNormV3", IMAGES, ROW, X[0], *STATISTICS, exponential_avg_factor=0.25)
case("FusedBatchNormV3", normal(2, 4, 3, 2), ROW, X[0], NONE, NONE, data_format="NCHW")
MOMENTS, DY = (IMAGES.mean((0, 1, 2)), IMAGES.var((0, 1, 2))), normal(2, 6, 7, 4)
case("FusedBatchNormGrad FusedBatchNormGradV2", DY, IMAGES, ROW, *MOMENTS)
case("FusedBatchNormGradV3", DY, IMAGES, ROW, *STATISTICS, 0.0, is_training=False)
for scaled in (False, True):
    attrs = {"variance_epsilon": 0.125, "scale_after_normalization": scaled}
    case("BatchNormWithGlobalNormalization", IMAGES, *STATISTICS, ROW, X[0], **attrs)
case("LRN", IMAGES)
case("LRN", IMAGES, depth_radius=1, bias=2.0, alpha=0.5, beta=0.75)
for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    case("ResizeBilinear ResizeNearestNeighbor", IMAGES, [11, 3], **attrs)
    case("ResizeBilinearGrad", IMAGES, normal(2, 4, 9, 4), **attrs)
    case("ResizeNearestNeighborGrad", IMAGES, [4, 9], **attrs)
case("ResizeBilinear ResizeNearestNeighbor", IMAGES, [6, 7])
case("ResizeBilinearGrad", IMAGES, IMAGES)
COLOURS = np.concatenate(
    [unit(2, 4, 3), typed([[[0, 0, 0], [1, 1, 1], [1, 0, 1], [-1, -2, -3]]], f4)]
)
for amount in 0.3, -0.8, 0.85:
    case("AdjustHue", COLOURS, amount)
    case("AdjustSaturation AdjustContrastv2", COLOURS, 3 * amount)
error("AdjustHue AdjustSaturation", IMAGES, 0.5)
error("AdjustContrastv2", X, 0.5)
case("ResizeBilinear", whole(1, 2, 2, 1), [1, 5], align_corners=True)
LOCAL = {"depth_radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.75}
case("LRNGrad", DY, IMAGES, *Case("LRN", [IMAGES], LOCAL).function()(IMAGES), **LOCAL)
case("MaxPoolWithArgmax", np.rint(IMAGES), ksize=(1, 3, 3, 1), **SAME)
case("MaxPoolWithArgmax", IMAGES, ksize=(1, 2, 3, 1), include_batch_in_index=True, **VALID)
case("MirrorPadGrad", IMAGES[0], [[1, 1], [2, 0], [0, 1]], mode="REFLECT")
case("MirrorPadGrad", IMAGES[0], [[2, 2], [1, 0], [0, 0]], mode="SYMMETRIC")

# Infinities and NaNs

ODD = [[nan, 1, 2], [1, nan, 0], [1, 2, nan], [nan, -inf, -inf], [nan, inf, inf], [-inf, 1, inf]]
ODD = typed([*ODD, [nan] * 3, [-inf] * 3, [inf] * 3], f4)
IDS, STRIPS = np.repeat(np.arange(9, dtype=i4), 3), ODD[:, None, :, None]
case("ArgMax ArgMin Max Min", ODD, 1)
case("SegmentMax SegmentMin", ODD.ravel(), IDS)
case("UnsortedSegmentMax UnsortedSegmentMin", ODD.ravel(), IDS, 10)
case("TensorScatterMax TensorScatterMin", ODD[:, 0], IDS[:, None], ODD.ravel())
case("ReluGrad Relu6Grad", ODD, normal(9, 3))
WINDOW = {"ksize": (1, 1, 3, 1), "strides": (1, 1, 1, 1), "padding": "SAME"}
POOLED = Case("MaxPool", [STRIPS], WINDOW).function()(STRIPS)[0]
case("MaxPool MaxPoolWithArgmax", STRIPS, **WINDOW)
case("MaxPoolGrad MaxPoolGradGrad", STRIPS, POOLED, normal(9, 1, 3, 1), **WINDOW)
WINDOW = {"ksize": (1, 1, 1, 3, 1), "strides": (1, 1, 1, 1, 1), "padding": "SAME"}
case("MaxPool3DGrad", STRIPS[:, None], POOLED[:, None], normal(9, 1, 1, 3, 1), **WINDOW)
case("ResizeBilinear", STRIPS, [1, 3])
case("ResizeBilinear ResizeNearestNeighborGrad", STRIPS, [2, 5])
case("ResizeBilinearGrad", STRIPS, normal(9, 2, 5, 1))
case("Svd", np.stack([X[:, :3], ODD[:3], ODD[6:], ODD[[5, 5, 5]]]))
case("Svd", np.stack([X[:, :3], ODD[:3]]), compute_uv=False)
TRIANGLES = np.tril(unit(9, 3, 3))
case("MatrixTriangularSolve", TRIANGLES, ODD[:, :, None])
TRIANGLES = TRIANGLES.copy()
TRIANGLES[:, 1] = np.where(np.isfinite(ODD), 0, ODD)
case("MatrixTriangularSolve", TRIANGLES, normal(3, 2))
