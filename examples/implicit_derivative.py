"""Give a solver its derivative by the implicit function theorem, with `as_root`.

A bond's yield is the rate at which its payments are worth its price. Bisection finds it, but only
compares with the price, so the loop itself has no derivative. `as_root` differentiates the equation
instead, at the solution, in both modes and to every order.
"""

import numpy as np

import loopwise as lw


def excess(rate, price, coupon, years):
    """By how much the yearly coupons and the final 100 are worth more than `price`."""
    worth = 100.0
    for _ in range(years):
        worth = (worth + coupon) / (1 + rate)
    return worth - price


def bisect(price, coupon, years):
    low, high = -0.5, 1.0
    while high - low > 1e-15:
        middle = (low + high) / 2
        if excess(middle, price, coupon, years) > 0:
            low = middle
        else:
            high = middle
    return low


def bond_yield(price, coupon, years):
    return lw.as_root(lambda rate: excess(rate, price, coupon, years), bisect(price, coupon, years))


def main():
    prices = np.array([99.0, 104.0, 92.0, 100.0, 45.0])
    coupons = np.array([3.0, 5.0, 2.5, 4.0, 0.0])
    years = np.array([1, 5, 10, 30, 20])
    rates, slopes = lw.vmap(lw.value_and_grad(bond_yield))(prices, coupons, years)
    above, below = (lw.vmap(bisect)(prices + step, coupons, years) for step in (1e-3, -1e-3))
    columns = {
        "price": prices,
        "coupon": coupons,
        "years": years,
        "yield": rates,
        "differences": (above - below) / 2e-3,
        "slope": slopes,
        "curvature": lw.vmap(lw.hessian(bond_yield))(prices, coupons, years),
    }
    print("".join(f"{name:>12}" for name in columns))
    for row in zip(*columns.values(), strict=True):
        print("".join(f"{x:12.5g}" for x in row))


if __name__ == "__main__":
    main()
