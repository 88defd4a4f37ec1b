"""The shipped recipes, installed as minigrad.configs."""
