"""The `edgenet` command."""
