"""Name what a camera sees: python webcam.py BUNDLE [SOURCE]"""

import sys

import edgenet

bundle, *sources = sys.argv[1:]
with edgenet.load(bundle) as engine:
    for event in engine.stream(sources or 0):
        print(f"{event.result.label} {event.result.confidence:.0%}")
