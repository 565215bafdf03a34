"""The networks' cells and losses against plain transcriptions of their papers' equations."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from harness.plain.cnn_lstm import PlainCnnLstm
from harness.plain.dsted import PlainDsted
from harness.plain.sctcn import PlainSctcn
from softgauge.models.cnn_lstm import CnnLstm, CnnLstmConfig
from softgauge.models.dsted import DenoisingGru, Dsted, DstedConfig, SpatialAttention, TemporalAttention, forecast_loss
from softgauge.models.sctcn import CausalConv, ResidualBlock, Sctcn, SctcnConfig, TransposedBlock


@pytest.fixture(autouse=True)
def _seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def linear(layer, x):
    return layer.weight.numpy() @ x + (0 if layer.bias is None else layer.bias.numpy())


def norm(layer, x):
    gamma, beta, mean, variance = (
        v.numpy()[:, None] for v in (layer.weight, layer.bias, layer.running_mean, layer.running_var)
    )
    return gamma * (x - mean) / np.sqrt(variance + 1e-5) + beta


def with_statistics(module):
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
                values.uniform_(0.3, 1.2)
    return module.eval()


def causal(layer, x):
    """ScTCN Eq. 4: the sum over i of f(i) · x[T − d·i]."""
    taps, out = layer.taps.numpy(), np.zeros((len(layer.bias), x.shape[1]))
    for position in range(x.shape[1]):
        for i, tap in enumerate(taps):
            if (earlier := position - layer.dilation * i) >= 0:
                out[:, position] += x[:, earlier] @ tap
    return out + layer.bias.numpy()[:, None]


def test_denoising_gru_follows_equations_1_to_10():
    m, h = 3, 5
    cell, window = DenoisingGru(m, h), torch.rand(2, 7, m)
    from_window = cell.balance_from_window.weight.numpy()
    w_d = np.hstack([from_window[:, :m], cell.balance_from_state.weight.numpy(), from_window[:, m:]])
    for series, found in zip(window.numpy(), cell(window).numpy(), strict=True):
        mu, s, state = series.mean(axis=0), series.var(axis=0), np.zeros(h)
        for x, found_state in zip(series, found, strict=True):
            k = sigmoid(w_d @ np.r_[x, state, mu, s] + cell.balance_from_window.bias.numpy())
            d = x + k * (1 - mu) + (1 - k) * s
            r, z = np.split(sigmoid(linear(cell.gates, np.r_[state, d])), 2)
            state = (1 - z) * state + z * np.tanh(linear(cell.proposal, np.r_[r * state, d]))
            assert_allclose(found_state, state, atol=1e-5)


def test_attention_follows_equations_11_to_17():
    temporal, spatial = TemporalAttention(4), SpatialAttention(4)
    encoded, state, y = torch.randn(1, 6, 4), torch.randn(1, 4), torch.randn(1, 1)
    hidden, s = encoded[0].numpy(), state[0].numpy()
    alpha = softmax(
        np.array([linear(temporal.score, np.tanh(linear(temporal.compare, np.r_[h, s])))[0] for h in hidden])
    )
    c = np.tanh(linear(temporal.merge, np.r_[alpha @ hidden, s]))
    beta = softmax(linear(spatial.score, np.tanh(linear(spatial.compare, np.r_[c, y[0].numpy()]))))
    assert_allclose(spatial(temporal(encoded, state), y)[0], 4 * beta * c, atol=1e-5)


def test_dsted_sees_the_true_future_only_when_taught():
    network, window = Dsted(DstedConfig(inputs=3)).eval(), torch.rand(2, 40, 3)
    network.head.weight.normal_()
    alone, train_rows = network(window), network(window, torch.rand(2, 3))
    assert alone.shape == (2, 3)
    assert_allclose(alone[:, 0], train_rows[:, 0])
    assert not np.allclose(alone[:, 1:], train_rows[:, 1:])
    assert_allclose(network(window, alone), alone, atol=1e-6)


def test_forecast_loss_is_equation_18():
    forecast, truth = torch.tensor([[1.0, 2, 3], [0, 0, 0]]), torch.tensor([[1.0, 0, 0], [1, 1, 1]])
    assert forecast_loss(forecast, truth, torch.ones(2)).item() == pytest.approx((13 / 3 + 1) / 2)


def test_cnn_encoder_follows_equations_2_to_7():
    encoder = with_statistics(CnnLstm(CnnLstmConfig(samples=64, radars=3)).encoder)
    sweep, radar = torch.rand(1, 64), torch.tensor([[0.0, 1, 0]])
    layers, x = list(encoder.cnn), sweep.numpy()
    convolutions = [layer for layer in layers if isinstance(layer, torch.nn.Conv2d)]
    assert len(convolutions) == 5
    for layer in convolutions:
        padded, weight = np.pad(x, ((0, 0), (3, 3))), layer.weight.numpy()[..., 0]
        x = np.array([[(kernel * padded[:, i : i + 7]).sum() for i in range(x.shape[1])] for kernel in weight])
        x = norm(layers[layers.index(layer) + 1], x)
        x = np.where(x >= 0, x, 0.2 * x).reshape(len(x), -1, 2).max(axis=2)
    joined = np.r_[linear(encoder.dense, x.T.ravel()), radar[0]]
    assert joined.shape == (64 + 3,)

    for bias, expected in (([9.0, 0], joined), ([0, 9.0], np.r_[np.zeros(64), radar[0]])):  # normal, then distorted
        encoder.classifier.bias[:] = torch.tensor(bias)
        encoded, logits = encoder(sweep, radar)
        assert_allclose(logits[0], linear(encoder.classifier, joined), atol=1e-4)
        assert_allclose(encoded[0], expected, atol=1e-4)


def test_lstm_decoder_has_three_layers_of_the_papers_gates():
    decoder, encoded = CnnLstm(CnnLstmConfig(hidden=6)).decoder.eval(), torch.randn(1, 5, 72)
    sequence = encoded[0].numpy()
    assert len(decoder.lstm.all_weights) == 3
    for weights in decoder.lstm.all_weights:
        w_x, w_h, b_x, b_h = (weight.numpy() for weight in weights)
        h, c, outputs = np.zeros(6), np.zeros(6), []
        for x in sequence:
            i, f, g, o = np.split(w_x @ x + w_h @ h + b_x + b_h, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            outputs.append(h)
        sequence = outputs
    assert_allclose(decoder(encoded)[0], [linear(decoder.head, h)[0] for h in sequence], atol=1e-5)


@pytest.mark.parametrize("steps", [1, 72])
def test_joint_loss_is_equations_8_9_and_11(steps):
    network = CnnLstm(CnnLstmConfig(samples=64))
    network.log_variances[:] = torch.tensor([-4.09, -0.34])  # the values that the paper reports
    y, truth, logits = torch.randn(3, steps), torch.randn(3, steps), torch.randn(3, steps, 2)
    distorted = (torch.rand(3, steps) < 0.3).float()
    sigma_1, sigma_2 = np.sqrt(np.exp([-4.09, -0.34]))
    assert (1 / (2 * sigma_1**2), 1 / sigma_2**2) == pytest.approx((29.87, 1.40), abs=0.01)
    total = 0
    for squared, scores, classes in zip(
        ((y - truth) ** 2).numpy(), logits.numpy(), distorted.int().numpy(), strict=True
    ):
        regression = squared[-1] + (0.5 / (steps - 1) * squared[:-1].sum() if steps > 1 else 0)
        classification = -np.mean([np.log(softmax(score)[kind]) for score, kind in zip(scores, classes, strict=True)])
        total += regression / (2 * sigma_1**2) + classification / sigma_2**2 + np.log(sigma_1 * sigma_2)
    assert network.loss(y, logits, truth, distorted, torch.ones(3, steps)).item() == pytest.approx(total / 3, rel=1e-4)


def test_a_missing_depth_adds_nothing_to_the_loss():
    network, logits, flags = CnnLstm(CnnLstmConfig(samples=64)), torch.zeros(1, 3, 2), torch.zeros(1, 3)
    truth = torch.tensor([[1.0, torch.nan, 1.0]])
    losses = [network.loss(torch.tensor([[0.0, y, 0.0]]), logits, truth, flags, torch.ones(1, 3)) for y in (0.0, 99.0)]
    assert losses[0] == losses[1]


@pytest.mark.parametrize(("kernel", "dilation"), [(1, 1), (3, 1), (3, 4), (2, 9)])
def test_the_training_form_of_the_convolution_has_the_same_values_and_slopes(kernel, dilation):
    layer, x = CausalConv(3, 4, kernel, dilation).double(), torch.randn(7, 2, 3, dtype=torch.double, requires_grad=True)
    direction, found = torch.randn(7, 2, 4), []
    for training in (True, False):
        with torch.enable_grad():
            y = layer.train(training)(x)
            found.append([y, *torch.autograd.grad((y * direction).sum(), [x, layer.taps, layer.bias])])
    torch.testing.assert_close(*found)
    assert_allclose(y[:, 0].T, causal(layer, x[:, 0].T.detach().numpy()))


def test_residual_block_follows_equations_4_and_5():
    block, x = with_statistics(ResidualBlock(2, 4, 2, SctcnConfig(10))), torch.randn(2, 9)
    first, norm_1, _, second, norm_2, _ = block.branch
    branch = np.maximum(norm(norm_2, causal(second, np.maximum(norm(norm_1, causal(first, x.numpy())), 0))), 0)
    assert_allclose(block(x.T[:, None])[:, 0].T, causal(block.shortcut, x.numpy()) + branch, atol=1e-5)


def test_transposed_block_follows_equations_7_to_9():
    block, x = with_statistics(TransposedBlock(2, 4, 2, SctcnConfig(10))), torch.randn(2, 9)

    def activated(stage, values):
        values = norm(stage[0], values)
        return np.where(values >= 0, values, 0.3 * values)

    values = activated(block.transposed, causal(block.first[2], activated(block.first, x.numpy())))
    layer = block.transposed[2]
    spread = torch.conv_transpose1d(torch.tensor(values[None]).float(), layer.taps.permute(1, 2, 0), layer.bias)
    reduced = causal(block.reduce, spread[0, :, :9].numpy())
    assert len(reduced) == 2
    side = causal(block.restore, causal(block.second[2], activated(block.second, reduced)))
    assert_allclose(block(x.T[:, None])[:, 0].T, np.pad(x.numpy(), ((0, 2), (0, 0))) + side, atol=1e-5)


def test_sctcn_averages_its_branches_as_in_equations_6_and_11():
    network, point = with_statistics(Sctcn(SctcnConfig(loading=10))), torch.rand(13, 1, 1)
    from_rb = np.pad(network.residual(point[:10])[:, 0].numpy(), ((0, 3), (0, 0)))
    expected = linear(network.dense[-1], ((from_rb + network.side(point)[:, 0].numpy()) / 2).ravel())
    assert expected.shape == (13,)
    assert [block.branch[0].dilation for block in network.residual] == [1, 2, 4, 8]
    assert_allclose(network(point.view(1, 13))[0][0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("fast", "plain", "config"),
    [
        (CnnLstm, PlainCnnLstm, CnnLstmConfig()),
        (Dsted, PlainDsted, DstedConfig(12)),
        (Sctcn, PlainSctcn, SctcnConfig(10)),
    ],
)
def test_the_benchmarks_plain_networks_are_of_the_same_size(fast, plain, config):
    assert len({sum(weights.numel() for weights in network(config).parameters()) for network in (fast, plain)}) == 1
