"""Pretrained networks behind one small protocol per role."""
