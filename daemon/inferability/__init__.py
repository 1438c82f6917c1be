"""PROPHET's question of a resolved market or crux: did the news hold enough to forecast it?"""
