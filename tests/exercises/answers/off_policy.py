import numpy as np

from tools.lessons.example_answers import expect_failure, expect_pass


@expect_pass("backward_path")
def sample_backward_iteratively(terminal_state, backward, rng):
    state, trajectory = np.array(terminal_state), [np.array(terminal_state)]
    while state.any():
        state[int(rng.random() < backward[tuple(state)][1])] -= 1
        trajectory.insert(0, state.copy())
    return np.array(trajectory)


@expect_pass("backward_path")
def sample_backward_recursively(terminal_state, backward, rng):
    if terminal_state == (0, 0):
        return [terminal_state]
    parent = tuple(terminal_state - rng.multinomial(1, backward[terminal_state]))
    return [*sample_backward_recursively(parent, backward, rng), terminal_state]


@expect_failure(
    "backward_path", "Your trajectory has a transition to which P_B gives probability 0"
)
def reuse_terminal_state_probabilities(terminal_state, backward, rng):
    state, trajectory = list(terminal_state), [tuple(terminal_state)]
    while any(state):
        if state[0] == 0:
            axis = 1
        elif state[1] == 0:
            axis = 0
        else:
            axis = rng.choice(2, p=backward[terminal_state])
        state[axis] -= 1
        trajectory.append(tuple(state))
    return trajectory[::-1]


@expect_failure(
    "backward_path", "The terminal state may be the initial state itself. Test for (0, 0) before"
)
def check_initial_state_after_step(terminal_state, backward, rng):
    state, trajectory = list(terminal_state), [tuple(terminal_state)]
    while True:
        state[rng.choice(2, p=backward[tuple(state)])] -= 1
        trajectory.append(tuple(state))
        if state == [0, 0]:
            return trajectory[::-1]


@expect_failure("backward_path", "Your trajectory repeats or skips a state")
def prepend_initial_state_unconditionally(terminal_state, backward, rng):
    x, y = terminal_state
    trajectory = [(x, y)]
    while x + y > 1:
        x, y = (x - 1, y) if rng.choice(2, p=backward[x, y]) == 0 else (x, y - 1)
        trajectory.append((x, y))
    return [(0, 0)] + trajectory[::-1]


@expect_pass("exploring_path")
def sample_exploration_flag_per_step(forward, action_mask, epsilon, rng):
    state, trajectory = [0, 0], [(0, 0)]
    while True:
        if rng.random() < epsilon:
            action = rng.choice(np.flatnonzero(action_mask[tuple(state)]))
        else:
            action = rng.choice(3, p=forward[tuple(state)])
        if action == 2:
            return trajectory
        state[action] += 1
        trajectory.append(tuple(state))


@expect_pass("exploring_path")
def sample_from_mixture_policy(forward, action_mask, epsilon, rng):
    mixture = forward + epsilon * (action_mask / action_mask.sum(axis=2, keepdims=True) - forward)
    trajectory = [np.zeros(2, int)]
    while (action := rng.multinomial(1, mixture[tuple(trajectory[-1])]))[2] == 0:
        trajectory.append(trajectory[-1] + action[:2])
    return np.array(trajectory)


@expect_failure("exploring_path", "A state is in your list twice.")
def append_terminal_state_twice(forward, action_mask, epsilon, rng):
    x, y, action, trajectory = 0, 0, None, [(0, 0)]
    while action != 2:
        p = (1 - epsilon) * forward[x, y] + epsilon * action_mask[x, y] / action_mask[x, y].sum()
        action = rng.choice(3, p=p)
        x, y = x + (action == 0), y + (action == 1)
        trajectory.append((x, y))
    return trajectory


@expect_failure("exploring_path", "You decide once whether the whole trajectory is random.")
def sample_exploration_flag_once(forward, action_mask, epsilon, rng):
    policy = (
        action_mask / action_mask.sum(axis=2, keepdims=True) if rng.random() < epsilon else forward
    )
    x, y, trajectory = 0, 0, [(0, 0)]
    while (action := rng.choice(3, p=policy[x, y])) != 2:
        x, y = x + (action == 0), y + (action == 1)
        trajectory.append((x, y))
    return trajectory


@expect_failure("exploring_path", "You explore among all three actions")
def include_illegal_actions(forward, action_mask, epsilon, rng):
    x, y, trajectory = 0, 0, [(0, 0)]
    while (action := rng.choice(3, p=(1 - epsilon) * forward[x, y] + epsilon / 3)) != 2:
        x, y = x + (action == 0), y + (action == 1)
        trajectory.append((x, y))
    return trajectory


@expect_failure("exploring_path", "You spread epsilon over all three actions")
def divide_epsilon_by_action_count(forward, action_mask, epsilon, rng):
    x, y, trajectory = 0, 0, [(0, 0)]
    while True:
        p = (1 - epsilon) * forward[x, y] + epsilon * action_mask[x, y] / 3
        action = rng.choice(3, p=p / p.sum())
        if action == 2:
            return trajectory
        x, y = x + (action == 0), y + (action == 1)
        trajectory.append((x, y))


@expect_failure("exploring_path", "P_F must be weighted by 1")
def omit_policy_mixture_weight(forward, action_mask, epsilon, rng):
    x, y, trajectory = 0, 0, [(0, 0)]
    while True:
        p = forward[x, y] + epsilon * action_mask[x, y] / action_mask[x, y].sum()
        action = rng.choice(3, p=p / p.sum())
        if action == 2:
            return trajectory
        x, y = x + (action == 0), y + (action == 1)
        trajectory.append((x, y))


@expect_pass("path_residual")
def multiply_probabilities(trajectory, forward, backward, log_z, rewards):
    states = np.array(trajectory)
    transitions = np.diff(states, axis=0).argmax(axis=1)
    log_pf = forward[(*states.T, [*transitions, 2])].prod()
    log_pb = backward[(*states[1:].T, transitions)].prod()
    return np.log(np.exp(log_z) * log_pf / (rewards[trajectory[-1]] * log_pb))


@expect_failure("path_residual", "The stop action is missing.")
def omit_stop_action(trajectory, forward, backward, log_z, rewards):
    total = log_z - np.log(rewards[trajectory[-1]])
    for i in range(1, len(trajectory)):
        action = trajectory[i][1] - trajectory[i - 1][1]
        total += np.log(forward[trajectory[i - 1]][action] / backward[trajectory[i]][action])
    return total


@expect_failure("path_residual", "P_B is read in the child's row")
def index_backward_policy_by_parent(trajectory, forward, backward, log_z, rewards):
    total = log_z + np.log(forward[trajectory[-1]][2] / rewards[trajectory[-1]])
    for i in range(len(trajectory) - 1):
        action = trajectory[i + 1][1] - trajectory[i][1]
        total += np.log(forward[trajectory[i]][action]) - np.log(backward[trajectory[i]][action])
    return total
