"""Every question against every kind of table, judged by the truth."""

import tmlekit as tk
from tmlekit_simulations.matrix.combining import Cell, cell, cells
from tmlekit_simulations.matrix.layouts import dose, mediated, one_treatment, survival_in_steps, time_to_event, visits
from tmlekit_simulations.matrix.parts import Complication, Question
from tmlekit_simulations.matrix.planned import by_planning
from tmlekit_simulations.matrix.questions import for_each_arm
from tmlekit_simulations.matrix.running import Matrix, run
from tmlekit_simulations.matrix.world import People, World

__all__ = [
    "Cell",
    "Complication",
    "Matrix",
    "People",
    "Question",
    "World",
    "by_planning",
    "cell",
    "cells",
    "dose",
    "for_each_arm",
    "mediated",
    "one_treatment",
    "run",
    "survival_in_steps",
    "time_to_event",
    "visits",
]

for _class in (Cell, Complication, Matrix, People, Question, World):
    tk.documented(_class)
