"""Propositions 1 to 6 of Mao et al.'s supplement, by enumerating small models in exact fractions.

u is the confounder U_xy. Each proposition has a control in which a premise, and then the
conclusion, fails.
"""

import random
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import pytest

BITS = (0, 1)
each_model = pytest.mark.parametrize("seed", range(10))


@dataclass(frozen=True)
class Scm:
    """Binary variables in causal order, each a function from those before it to P(it is 1)."""

    mechanisms: dict

    def do(self, **values):
        return self.changed(**{name: lambda _, v=value: v for name, value in values.items()})

    def changed(self, **mechanisms):
        return replace(self, mechanisms=self.mechanisms | mechanisms)

    def p(self, given=None, **event):
        if given:
            return self.p(**event, **given) / self.p(**given)
        total = Fraction(0)
        for values in product(BITS, repeat=len(self.mechanisms)):
            world, mass = dict(zip(self.mechanisms, values, strict=True)), Fraction(1)
            if event.items() <= world.items():
                for name, mechanism in self.mechanisms.items():
                    mass *= mechanism(world) if world[name] else 1 - mechanism(world)
                total += mass
        return total


def coin(_):
    return Fraction(1, 2)


def random_scm(seed, **parents):
    """Each mechanism is a table of distinct probabilities between 0 and 1, so every arrow acts."""
    generator = random.Random(seed)

    def table(names):
        keys = list(product(BITS, repeat=len(names)))
        entries = dict(zip(keys, generator.sample(range(1, 1009), len(keys)), strict=True))
        return lambda world: Fraction(entries[tuple(world[name] for name in names)], 1009)

    return Scm({name: table(names.split()) for name, names in parents.items()})


def effect(model, cause="x"):
    return [model.do(**{cause: value}).p(y=1) for value in BITS]


def association(model, cause="x"):
    return [model.p(y=1, given={cause: value}) for value in BITS]


def front_door(model, cause="x", adjusted=("x",)):
    """Eq. 2, from observed variables alone. x' ranges over the variables in `adjusted`."""
    others = [dict(zip(adjusted, x, strict=True)) for x in product(BITS, repeat=len(adjusted))]
    given_z = [sum(model.p(y=1, given=x | {"z": z}) * model.p(**x) for x in others) for z in BITS]
    return [sum(model.p(z=z, given={cause: x}) * given_z[z] for z in BITS) for x in BITS]


def switched(x):
    """Proposition 1's source and target, which differ only in the switch s."""
    model = Scm({"s": coin, "u": coin, "x": x, "y": lambda w: w["u"] | w["x"]})
    return model.do(s=0), model.do(s=1)


def test_1_the_classifier_does_not_transport():
    source, target = switched(lambda w: w["u"] ^ w["s"])
    assert association(source) == [0, 1]
    assert association(target) == [1, 1]


def test_1_as_printed_with_or_the_target_never_shows_x_0():
    _, target = switched(lambda w: w["u"] | w["s"])
    assert target.p(x=0) == 0


@each_model
def test_1_control_it_transports_without_the_confounder(seed):
    confounded = random_scm(seed, s="", u="", x="u s", y="x u")
    unconfounded = random_scm(seed, s="", u="", x="u s", y="x")
    assert association(confounded.do(s=0)) != association(confounded.do(s=1))
    assert association(unconfounded.do(s=0)) == association(unconfounded.do(s=1))


@each_model
def test_2_the_causal_effect_transports(seed):
    model = random_scm(seed, s="", u="", x="u s", y="x u")
    assert effect(model.do(s=0)) == effect(model.do(s=1))


@each_model
@pytest.mark.parametrize("change", [{"u": "s"}, {"y": "x u s"}], ids=["concepts", "labelling"])
def test_2_control_not_if_the_domains_differ_in_more_than_x(seed, change):
    model = random_scm(seed, **{"s": "", "u": "", "x": "u s", "y": "x u"} | change)
    assert effect(model.do(s=0)) != effect(model.do(s=1))


def observed(model):
    return [model.p(x=x, y=y) for x, y in product(BITS, BITS)]


Y_IS_NOISE = Scm({"u": coin, "u_y": coin, "x": lambda w: w["u"], "y": lambda w: w["u_y"]})


def test_3_the_same_data_fits_two_causal_effects():
    rival = Y_IS_NOISE.changed(y=lambda w: (w["x"] ^ w["u"]) | w["u_y"])
    assert observed(rival) == observed(Y_IS_NOISE)
    assert (effect(rival)[1], effect(Y_IS_NOISE)[1]) == (Fraction(3, 4), Fraction(1, 2))


def test_3_as_printed_with_and_the_data_tells_the_models_apart():
    rival = Y_IS_NOISE.changed(y=lambda w: (w["x"] ^ w["u"]) & w["u_y"])
    assert observed(rival) != observed(Y_IS_NOISE)


@each_model
def test_3_control_without_the_confounder_the_data_gives_the_effect(seed):
    model = random_scm(seed, u="", x="", y="x u")
    assert association(model) == effect(model)


def proxy_of(model):
    """The model in which y listens to z and u alone, as it is seen to in the original."""
    seen = {(z, u): model.p(y=1, given={"z": z, "u": u}) for z, u in product(BITS, BITS)}
    return model.changed(y=lambda w: seen[w["z"], w["u"]])


@each_model
def test_4_a_sufficient_proxy_keeps_the_effect(seed):
    model = random_scm(seed, u="", x="u", z="x", y="z u")
    seen = {(x, u): model.p(y=1, given={"x": x, "u": u}) for x, u in product(BITS, BITS)}
    without_z = Scm(
        {name: model.mechanisms[name] for name in "ux"} | {"y": lambda w: seen[w["x"], w["u"]]}
    )
    assert effect(proxy_of(model)) == effect(without_z)


@each_model
def test_4_control_not_if_x_reaches_y_past_z(seed):
    model = random_scm(seed, u="", x="u", z="x", y="z u x")
    assert effect(proxy_of(model)) != effect(model)


@each_model
def test_5_equation_2_gives_the_effect(seed):
    model = random_scm(seed, u="", x="u", z="x", y="z u")
    assert front_door(model) == effect(model) != association(model)


@each_model
@pytest.mark.parametrize("change", [{"y": "z u x"}, {"z": "x u"}], ids=["x to y", "u to z"])
def test_5_control_not_with_a_forbidden_arrow(seed, change):
    model = random_scm(seed, **{"u": "", "x": "u", "z": "x", "y": "z u"} | change)
    assert front_door(model) != effect(model)


def test_5_control_a_z_without_noise_leaves_equation_2_undefined():
    model = random_scm(0, u="", x="u", z="x", y="z u").changed(z=lambda w: w["x"])
    with pytest.raises(ZeroDivisionError):
        front_door(model)


@each_model
@pytest.mark.parametrize("adjusted", [("x1",), ("x1", "x2")])
def test_6_a_proxy_for_part_of_x_gives_that_parts_effect(seed, adjusted):
    model = random_scm(seed, u="", x1="u", x2="u", z="x1", y="z x2 u")
    assert front_door(model, "x1", adjusted) == effect(model, "x1")


@each_model
@pytest.mark.parametrize("change", [{"z": "x1 x2"}, {"x2": "u x1"}], ids=["x2 to z", "x1 to x2"])
def test_6_control_not_if_the_parts_are_mixed(seed, change):
    model = random_scm(seed, **{"u": "", "x1": "u", "x2": "u", "z": "x1", "y": "z x2 u"} | change)
    assert front_door(model, "x1", ("x1", "x2")) != effect(model, "x1")
