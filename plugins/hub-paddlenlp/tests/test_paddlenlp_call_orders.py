"""The orders of calls that every framework is held to."""

import multiprocessing

import call_orders
import paddle
import pytest
import tiny_paddlenlp

from hub_paddlenlp import HubCallback


class PaddleNLP(call_orders.ControlJob):
    tiny, make_adapter = tiny_paddlenlp, HubCallback

    def build(self):
        with paddle.utils.unique_name.guard():
            super().build()

    def train(self):
        with paddle.utils.unique_name.guard():
            super().train()

    def child(self):
        """Paddle hangs in a fork of a process that has trained."""
        arguments = self.adapter, {"max_steps": self.steps, "learning_rate": self.rate}
        return multiprocessing.get_context("spawn").Process(target=self.tiny.train, args=arguments)


@pytest.mark.parametrize("order", call_orders.ORDERS)
def test_an_order_of_calls_makes_the_expected_runs(order, fakes):
    call_orders.check(order, PaddleNLP, fakes)
