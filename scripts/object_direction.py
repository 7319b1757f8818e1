"""Add a vision transformer's object direction to those that ship with the package.

    python scripts/object_direction.py facebook/dinov2-small PHOTOS

The shipped one is from 200 ImageNet photos, one for each class of ImageNet-R.
"""

import json
import sys
from pathlib import Path

from unconfound.backbones import views
from unconfound.backbones.views.checkpoint import Checkpoint
from unconfound.backbones.views.extractor import learn_direction
from unconfound.data.reading import read_unlabelled

name, photos = sys.argv[1:]
checkpoint = Checkpoint.open(name)
direction = learn_direction(checkpoint, read_unlabelled(photos))
file = Path(views.__file__).with_name("directions.json")
shipped = json.loads(file.read_bytes()) if file.exists() else {}
shipped[checkpoint.pin.fingerprint] = {"backbone": name, "direction": direction}
file.write_text(json.dumps(shipped) + "\n")
