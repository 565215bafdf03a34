"""Makes workspaces and looks after them: `init`, `add`, `gc` and `doctor`."""
