"""The one decode loop, which every autoregressive model runs on every device.

A *token* is a text id and one code for each codebook, and a *step* makes one token for each *row* of the batch.
"""
