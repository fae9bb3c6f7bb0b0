"""Initial value problems (Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations).

A `Method` tries one step. `stepping.steps` controls their sizes and yields those that are accepted,
each with a polynomial that interpolates it. `solve_ivp` and `odeint` read all else from those.

Derivatives go through the accepted steps, whose sizes count as constants.
"""
