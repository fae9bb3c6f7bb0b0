"""Programs from computer science, in the styles their authors use."""

import itertools
from functools import reduce
from operator import xor

import numpy as np

# Computational geometry: a convex hull by gift wrapping, its area, and whether it holds a point.


def turn(o, a, b):
    (ax, ay), (bx, by) = a - o, b - o
    return ax * by - ay * bx


def gift_wrap(points):
    n = points.shape[0]
    hull = -np.ones(n + 1, dtype=np.intp)
    first = current = min(range(n), key=lambda k: points[k, 0])
    size = 0
    while size == 0 or current != first:
        hull[size] = current
        size += 1
        candidate = (current + 1) % n
        for k, point in enumerate(points):
            if turn(points[current], points[candidate], point) < 0:
                candidate = k
        current = candidate
    hull[size] = first
    return hull, size


def hull_summary(points, query):
    hull, size = gift_wrap(points)
    x, y = points[hull].T
    area = 0.5 * abs(np.dot(x[:size], y[1 : size + 1]) - np.dot(y[:size], x[1 : size + 1]))
    perimeter = np.hypot(np.diff(x), np.diff(y))[:size].sum()
    inside = all(turn(points[hull[k]], points[hull[k + 1]], query) >= 0 for k in range(size))
    distances = np.sqrt(((points[:, None, :] - points[None, :, :]) ** 2).sum(-1))
    return size, area, perimeter, inside, distances.max()


# Graph algorithms: Dijkstra's shortest path and Kruskal's spanning tree.

NODES = 7
EDGES = list(itertools.combinations(range(NODES), 2))


class DisjointSets:
    def __init__(self, n):
        self.parent = list(range(n))

    def find(self, a):
        while self.parent[a] != a:
            self.parent[a] = self.parent[self.parent[a]]
            a = self.parent[a]
        return a

    def union(self, a, b):
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        self.parent[a] = b
        return True


def network(costs, source):
    W = np.full((NODES, NODES), np.inf)
    for (u, v), cost in zip(EDGES, costs):
        if cost < 0.6:
            W[u, v] = W[v, u] = cost
    dist = np.array([np.inf] * NODES)
    dist[source] = 0
    done = np.zeros(NODES, bool)
    while not done.all():
        u = np.where(done, np.inf, dist).argmin()
        if done[u] or np.isinf(dist[u]):
            break
        done[u] = True
        better = ~done & (dist[u] + W[u] < dist)
        dist[better] = dist[u] + W[u, better]
    sets, tree = DisjointSets(NODES), 0
    for e in np.argsort(costs):
        if sets.union(*EDGES[e]):
            tree += costs[e]
    return dist, tree


# Cryptography: a ChaCha block, XTEA on Python integers, and a table-driven CRC.

MASK = 0xFFFFFFFF
CRC_TABLE = [
    reduce(lambda c, _: (c >> 1) ^ (0xEDB88320 if c & 1 else 0), range(8), n) for n in range(256)
]


def quarter_round(s, a, b, c, d):
    for x, y, z, bits in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
        s[x] += s[y]
        s[z] ^= s[x]
        s[z] = (s[z] << np.uint32(bits)) | (s[z] >> np.uint32(32 - bits))


def xtea(v0, v1, key, rounds=32):
    total = 0
    for _ in range(rounds):
        v0 = (v0 + (((v1 << 4 ^ v1 >> 5) + v1) ^ (total + key[total & 3]))) & MASK
        total = (total + 0x9E3779B9) & MASK
        v1 = (v1 + (((v0 << 4 ^ v0 >> 5) + v0) ^ (total + key[total >> 11 & 3]))) & MASK
    return v0, v1


def encrypt(key, counter):
    state = np.empty(16, np.uint32)
    state[:4] = np.frombuffer(b"expand 32-byte k", dtype="<u4")
    state[4:12] = key
    state[12:] = counter, 0, 0, 0
    block = state.copy()
    for _ in range(10):
        for i in range(4):
            quarter_round(block, i, 4 + i, 8 + i, 12 + i)
        for i in range(4):
            quarter_round(block, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4)
    block += state
    crc = MASK
    for word in block.tolist():
        for shift in range(0, 32, 8):
            crc = CRC_TABLE[(crc ^ word >> shift) & 0xFF] ^ (crc >> 8)
    tag = xtea(crc ^ MASK, int(reduce(xor, block)), [int(k) for k in key[:4]])
    return block, tag


# Image processing: Otsu's threshold, Sobel edges and a count of blobs.

SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def otsu(image):
    p = np.bincount(image.ravel() // 16, minlength=16) / float(image.size)
    weight, mean = p.cumsum(), (p * np.arange(16)).cumsum()
    with np.errstate(divide="ignore", invalid="ignore"):
        between = (mean[-1] * weight - mean) ** 2 / (weight * (1 - weight))
    between[(weight < 1e-9) | (weight > 1 - 1e-9)] = 0
    return 16 * np.argmax(np.round(between, 6)) + 15


def correlate(image, kernel):
    rows, cols = image.shape
    padded = np.pad(image.astype(np.float32), 1, mode="edge")
    out = np.zeros(image.shape)
    for (i, j), weight in np.ndenumerate(kernel):
        out += weight * padded[i : i + rows, j : j + cols]
    return out


def segment(image):
    mask = image > otsu(image)
    seeds = np.arange(1, image.size + 1).reshape(image.shape)
    labels = seeds * mask
    while True:
        p = np.pad(labels, 1)
        grown = np.maximum.reduce([labels, p[:-2, 1:-1], p[2:, 1:-1], p[1:-1, :-2], p[1:-1, 2:]])
        grown[~mask] = 0
        if np.array_equal(grown, labels):
            break
        labels = grown
    edges = np.hypot(correlate(image, SOBEL), correlate(image, SOBEL.T))
    rows, cols = np.nonzero(mask)
    return (labels == seeds).sum(), (rows.mean(), cols.mean()), edges[mask].mean()


# Game search: noughts and crosses, two moves deep with alpha-beta pruning.

LINES = np.array(
    [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
)


def legal_moves(board):
    for square in range(9):
        if not board[square]:
            yield square


def evaluate(board, player):
    sums = board[LINES].sum(axis=1) * player
    if 3 in sums:
        return 100
    if (sums == -3).any():
        return -100
    return int(3 * np.sum(sums == 2) - 3 * np.sum(sums == -2) + sums.sum())


def negamax(board, player, depth, alpha=-1000, beta=1000):
    score = evaluate(board, player)
    if depth == 0 or abs(score) == 100 or 0 not in board:
        return score, -1
    best = -1
    for move in legal_moves(board):
        board[move] = player
        value = -negamax(board, -player, depth - 1, -beta, -alpha)[0]
        board[move] = 0
        if value > alpha:
            alpha, best = value, move
        if alpha >= beta:
            break
    return alpha, best


def best_move(board):
    value, move = negamax(board, 1 if board.sum() <= 0 else -1, depth=2)
    return value, divmod(move, 3)
