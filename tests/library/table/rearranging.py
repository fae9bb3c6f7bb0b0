"""Creating, reshaping, joining and indexing arrays."""

import numpy as np

from tests.library.entry import Entry
from tests.library.samples import Samples, numpy

TITLE = "Creating and rearranging arrays"
s = Samples(1)


def write_through_views(m):
    m.ravel()[0] = 1
    m.flatten()[1] = 2
    np.squeeze(m[None])[0, 2] = 3
    np.expand_dims(m, 1)[1, 0, 0] = 4
    m.swapaxes(0, 1)[1, 1] = 5
    np.moveaxis(m, 0, -1)[2, 1] = 6
    np.flip(m)[0, 0] = 7
    np.rot90(m)[0, 0] = 8
    np.atleast_3d(m)[2, 0, 0] = 9
    np.split(m, 2, axis=1)[1][1, 1] = 10
    np.tile(m, 1)[2, 1] = 11
    np.roll(m, 0)[2, 2] = 12
    np.pad(m, 0)[2, 2] = 13
    return m


def overwrite(m, i):
    filled, diagonal, copied, put, masked, along = [m.copy() for _ in range(6)]
    filled[1].fill(m[0, 0])
    np.fill_diagonal(diagonal, m[0, :2])
    np.copyto(copied, m[0], where=m > 0)
    np.put(put.T, [i, 5, -1], m[0, :2])
    np.put(put, [0], [])
    np.putmask(masked, m > 0, m[0, :3])
    np.put_along_axis(along, np.argmax(m, axis=1, keepdims=True), 0.0, 1)
    return filled, diagonal, copied, put, masked, along


def weighted_by_index(m):
    total = 0.0
    for i, j in np.ndindex(m.shape):
        total += m[i, j] * (i - 2 * j)
    return total


def write_through_flattenings(m):
    m[0, ::2].ravel()[0] = 1
    m[0].ravel()[1] = 2
    m.T.ravel()[1] = 3
    m.T.ravel("F")[2] = 4
    m[:, ::2].ravel()[2] = 5
    np.ascontiguousarray(m[:, 1])[1] = 6
    np.ascontiguousarray(m[1:])[1, 1] = 7
    np.ascontiguousarray(m.T)[3, 2] = 8
    return m


ENTRIES = [
    Entry(
        numpy("array asarray copy empty full arange astype ndarray.astype ndarray.copy"),
        lambda x, n: (
            np.array([[x[0], n], [1, 2]]),
            np.array(x, np.float32, ndmin=2),
            np.asarray((n, True)),
            (np.copy(x), x.copy()),
            np.empty((n, 2)).shape,
            np.full((2, 3), x),
            (np.arange(n).sum(), np.arange(n, 9, 2).sum(), np.arange(0, n, 0.5).sum()),
            (np.astype(x, np.int16), x.astype(bool), n.astype(np.complex64)),
        ),
        (s.real(3) * 9, s.integer(0, 6)),
        note="Unspecified: what `empty` holds, and the integer for a NaN or an out-of-range float.",
    ),
    Entry(
        numpy(
            "reshape transpose broadcast_to diagonal real imag ndarray.reshape ndarray.transpose "
            "ndarray.view linalg.diagonal lib.stride_tricks.sliding_window_view"
        ),
        lambda a, z: (
            (np.reshape(a, (4, -1)), a.T.reshape(6, 4)),
            (np.transpose(a), a.transpose(1, 0, 2)),
            np.broadcast_to(a[0, :, :1], (2, 3, 2)),
            (np.diagonal(a, 1, 1, 2), np.linalg.diagonal(a, offset=-1)),
            (np.real(z), np.imag(z), np.imag(a)),
            a.view(),
            np.lib.stride_tricks.sliding_window_view(a, 2, axis=2),
        ),
        (s.edgy(2, 3, 4), s.complex(2)),
    ),
    Entry(
        numpy("shape ndim size result_type ndarray.item ndarray.tolist"),
        lambda m: (
            (np.shape(m), np.ndim(m), np.size(m), np.size(m, 1), np.size(m[m > 0])),
            np.ones(1, np.result_type(m, 1j)),
            (m[:1, 0].item(), m.item(4), m.tolist()),
        ),
        (s.single(2, 3),),
    ),
    Entry(
        numpy("concatenate where flatnonzero"),
        lambda m, i: (
            np.concatenate([m, m[:, :1]], axis=1),
            np.concatenate((m, i), axis=None),
            np.where(m > 0, m, i),
            np.where(i, 1, 0.5),
            np.flatnonzero(m > 0).sum(),
        ),
        (s.edgy(2, 3), s.integer(0, 2, 3)),
    ),
    Entry(numpy("ravel ascontiguousarray"), write_through_flattenings, (s.real(3, 4),)),
    Entry(
        numpy("zeros ones zeros_like ones_like full_like empty_like asanyarray ascontiguousarray"),
        lambda x, n: (
            np.zeros(n).size,
            np.ones(n, int).sum(),
            np.zeros_like(x),
            np.ones_like(x, bool),
            np.full_like(x, n),
            np.empty_like(x).size,
            np.asanyarray([n, n]),
            np.ascontiguousarray(n),
        ),
        (s.single(2, 3), s.integer(0, 6)),
        note="The `order` keyword is not supported.",
    ),
    Entry(
        numpy("eye identity tri tril triu diag diagflat vander"),
        lambda m, k: (
            np.eye(3, 4, k),
            np.identity(3) * k,
            np.tri(3, 2, k, int),
            np.tril(m, k),
            np.triu(m, k),
            np.triu(m[0]),
            np.diag(m, 1),
            np.diag(m[0]),
            np.diag(m[0], 2),
            np.diag([k, k], -1),
            np.diagflat(m[:2, :2]),
            np.vander(m[0]),
            np.vander([k, 2], 4, increasing=True),
        ),
        (s.edgy(3, 4), s.integer(-3, 4)),
    ),
    Entry(
        numpy("linspace"),
        lambda a, b: (
            np.linspace(a, b, 7),
            np.linspace(a, b, 4, endpoint=False, retstep=True),
            np.linspace([a, b], 3, 5, axis=1),
            np.linspace(a, 9, 5, dtype=int),
            np.linspace(a, b, 1),
            np.linspace(np.float32(a), 2, 6),
        ),
        (s.real(), s.real()),
    ),
    Entry(
        numpy("logspace geomspace"),
        lambda a, b: (
            np.logspace(a, b, 5),
            np.logspace(a, b, 4, base=2),
            np.geomspace(a, b, 5),
            np.geomspace(-a, -b, 3, endpoint=False),
        ),
        (s.uniform(0.1, 3), s.uniform(0.1, 3)),
        rtol=2e-15,
    ),
    Entry(
        numpy("meshgrid indices ndindex"),
        lambda x, y: (
            np.meshgrid(x, y),
            np.meshgrid(x, y, x, indexing="ij", sparse=True),
            np.indices((2, 3)) * x,
            weighted_by_index(x * y[:, None]),
        ),
        (s.real(3), s.real(2)),
    ),
    Entry(
        numpy(
            "ravel ndarray.flatten squeeze expand_dims swapaxes moveaxis matrix_transpose"
            " linalg.matrix_transpose"
        ),
        lambda a: (
            a.ravel(),
            np.ravel(a, "F"),
            a.flatten(),
            a.squeeze(),
            np.squeeze(a[:1], 0),
            np.expand_dims(a, (0, -1)),
            np.swapaxes(a, 0, -1),
            np.moveaxis(a, (0, 1), (-1, 0)),
            np.matrix_transpose(a),
            np.linalg.matrix_transpose(a),
        ),
        (s.edgy(2, 1, 3),),
    ),
    Entry(
        numpy(
            "atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_shapes "
            "flip fliplr flipud rot90"
        ),
        lambda m: (
            np.atleast_1d(m[0, 0]),
            np.atleast_2d(m[0], m),
            np.atleast_3d(m[0, 0], m[0], m),
            np.broadcast_arrays(m[0], m[:, :1], 2),
            np.broadcast_shapes(m.shape, (4, 1, 1), 3),
            np.flip(m),
            np.flip(m, 1),
            np.fliplr(m),
            np.flipud(m),
            [np.rot90(m, k) for k in (0, 1, 2, -1)],
        ),
        (s.edgy(2, 3),),
    ),
    Entry(numpy("ravel squeeze flip split"), write_through_views, (s.real(3, 4),)),
    Entry(
        numpy("stack vstack hstack dstack column_stack block append"),
        lambda m, v: (
            np.stack([v, m[0]], -1),
            np.stack([v[0], 2.5]),
            np.vstack((m, v)),
            np.hstack([v, 1.5]),
            np.hstack([m, m]),
            np.dstack([m, m]),
            np.column_stack([m.T, v]),
            np.block([[m, m[:, :1]], [v, 7]]),
            np.append(v, m),
            np.append(m, [v], axis=0),
        ),
        (s.edgy(2, 3), s.integer(0, 9, 3)),
    ),
    Entry(
        numpy("insert delete"),
        lambda m, i: (
            np.insert(m[0], i, 9),
            np.insert(m, i, m[:, 0], axis=1),
            np.insert(m, [2, 0, 2], [1, 2, 3]),
            np.insert(m[0], 4, [1, 2]),
            np.delete(m[0], i),
            np.delete(m, i, 1),
            np.delete(m, [0, -1], axis=1),
            np.delete(m, slice(None, None, 2)),
        ),
        (s.edgy(2, 4), s.integer(-4, 4)),
    ),
    Entry(numpy("delete"), lambda x, i: np.delete(x, i), (s.real(4), s.integer(0, 6)), raises=True),
    Entry(
        numpy("split array_split hsplit vsplit"),
        lambda m, i: (
            np.split(m, 2),
            np.split(m, [1, 4], axis=1),
            np.array_split(m, 4, 1),
            np.hsplit(m, 3),
            np.vsplit(m, [1]),
            [part.max() for part in np.split(m[0], [i])],
        ),
        (s.real(4, 6), s.integer(1, 6)),
    ),
    Entry(
        numpy("tile repeat resize roll"),
        lambda m, k: (
            np.tile(m[0], 2),
            np.tile(m, (2, 1, 2)),
            np.repeat(k, 3),
            m.repeat(2, axis=0),
            np.repeat(m, [2, 0, 1], 1),
            np.resize(m, (2, 4)),
            np.roll(m[0], k),
            np.roll(m, 2),
            np.roll(m, (1, k), (0, 1)),
        ),
        (s.edgy(2, 3), s.integer(-7, 8)),
    ),
    Entry(
        numpy("pad"),
        lambda m: (
            np.pad(m[0], 2),
            np.pad(m, ((1, 0), (2, 1)), constant_values=(m[0, 0], 7)),
            [np.pad(m, (1, 5), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        ),
        (s.edgy(2, 3),),
        note="Modes: constant, edge, wrap, reflect, symmetric.",
    ),
    Entry(
        numpy("take take_along_axis select choose"),
        lambda m, i: (
            m.take(i[0]),
            np.take(m, i, axis=1),
            np.take(m, 5 * i - 3, mode="clip"),
            np.take(m[0], 5 * i, mode="wrap"),
            np.take_along_axis(m, i[:, None], 1),
            np.select([m > 1, m < 0], [m, 2], -1),
            np.choose(i[0], m),
            np.choose(i, [m[0], 1, m[1, 0]]),
        ),
        (s.edgy(3, 3), s.integer(0, 3, 3)),
    ),
    Entry(numpy("select"), lambda x: np.select([x], [x]), (np.ones((2, 3)),), raises=True),
    Entry(
        numpy("piecewise fromfunction"),
        lambda m: (
            np.piecewise(m, [m < 0, m > 1], [lambda v: -v, 2, np.sqrt]),
            np.piecewise(m[0], m[0] > 0, [lambda v, k: k * v], 3),
            np.piecewise(m[0, 0], [m[0, 0] < 0, m[0, 0] >= 0], [-1, lambda v: v * v]),
            np.fromfunction(lambda i, j: m[i, j] * (i - j), (2, 2), dtype=int),
        ),
        (s.edgy(2, 3),),
    ),
    Entry(
        numpy("ndarray.fill fill_diagonal copyto put putmask put_along_axis"),
        overwrite,
        (s.real(3, 4), s.integer(-12, 12)),
    ),
    Entry(
        numpy("compress ndarray.compress extract nonzero argwhere"),
        lambda m: (
            m.compress([True, False, True], axis=0),
            np.compress(m[0] > 0, m[1]).size,
            np.extract(m > 0, m).max(initial=0),
            [index.sum() for index in np.nonzero(m > 0)],
            np.where(m[0] > 0)[0].sum(),
            np.argwhere(m > 0).sum(axis=0),
        ),
        (s.edgy(3, 4),),
    ),
    Entry(
        numpy("unravel_index ravel_multi_index"),
        lambda i: (
            np.unravel_index(i[0], (2, 3, 4)),
            np.unravel_index(i, (4, 6), "F"),
            np.ravel_multi_index((i[0] % 3, i[1]), (3, 24)),
            np.ravel_multi_index((i, i), (3, 5), ("wrap", "clip"), "F"),
        ),
        (s.integer(0, 24, 2),),
    ),
    Entry(
        numpy("unravel_index"),
        lambda i: np.unravel_index(i, (2, 3)),
        (s.integer(0, 9),),
        raises=True,
    ),
    Entry(
        numpy("apply_along_axis"),
        lambda a: (
            np.apply_along_axis(lambda row: row[0] - row[-1], 0, a),
            np.apply_along_axis(lambda row, k: row[:2] * k, 1, a, 3),
        ),
        (s.edgy(2, 3, 2),),
    ),
    Entry(
        numpy("ndenumerate"),
        lambda m: sum(x * (i - j) for (i, j), x in np.ndenumerate(m)),
        (np.arange(12).reshape(2, 2, 3),),
    ),
    Entry(
        numpy("nditer"),
        lambda m: sum(x * y for x, y in np.nditer([m, m[0]])),
        (np.arange(12).reshape(2, 2, 3),),
        note="With indices and with operands to write or allocate, but no buffers, casts or "
        "external loop.",
    ),
]
