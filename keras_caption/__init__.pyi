from . import layers as layers
from .backbones import list_backbones as list_backbones
from .backbones import register_backbone as register_backbone
from .comparison.comparing import compare as compare
from .contract import CaptionModel as CaptionModel
from .data import load_dataset as load_dataset
from .errors import CaptionError as CaptionError
from .experiments.experiment import Experiment as Experiment
from .experiments.run_folder import Run as Run
from .inference.captioner import Captioner as Captioner
from .inference.matching import match as match
from .metrics import score as score
from .models import create_model as create_model
from .models import list_models as list_models
from .models import register_model as register_model
from .recipes.recipe import Recipe as Recipe

__version__: str
