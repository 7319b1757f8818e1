"""The three choices of the authors' protocol for CSG-DA."""

from dataclasses import replace

import torch
from tiny_methods import build, make_batch
from torch.testing import assert_close

from unconfound.methods import TargetBatch
from unconfound.methods.csg.prior import LOG_SQRT_TWO_PI

BATCH = make_batch(6)


def csg_da(**choices):
    return build("csg-da", s_dim=2, v_dim=3, hidden=8, dropout=0, **choices)


def test_at_the_mean_minus_log_q_is_the_sum_of_log_deviations():
    method = csg_da(at_mean=True)
    posterior, draws = method.inference(BATCH.x), method.draw(BATCH.x)
    assert_close(draws.z[0], posterior.mean)
    assert_close(-draws.log_q[0], (posterior.deviation.log() + LOG_SQRT_TWO_PI).sum(1))


def test_batch_norm_takes_source_and_target_apart():
    method = csg_da(at_mean=True, separate_deviations=True).train()
    moved = replace(BATCH, target=TargetBatch(BATCH.target.x + 3))
    terms, after_the_move = method.loss(BATCH), method.loss(moved)
    assert torch.equal(terms["elbo"], after_the_move["elbo"])
    assert terms["target_elbo"] != after_the_move["target_elbo"]


def test_the_first_logit_is_zero():
    logits = csg_da(one_logit=True)(BATCH.x)
    assert logits.shape == csg_da()(BATCH.x).shape
    assert (logits[:, 0] == 0).all() and (logits[:, 1:] != 0).all()
