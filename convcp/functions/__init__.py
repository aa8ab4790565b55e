"""Stateless functions on Chainer variables.

Nothing is re-exported: model files say `import convcp.functions.wsa as FX` and expect the module.
"""
