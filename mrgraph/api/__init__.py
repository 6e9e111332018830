"""The lazy collections that users build graphs with."""
