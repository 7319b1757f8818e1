"""The papers' settings that several benchmarks share."""

from unconfound.benchmarks.benchmark import Profile, Settings

RESNET_18 = "timm/resnet18.tv_in1k"
RESNET_50 = "timm/resnet50.tv_in1k"
GENERATIVE_METHODS = ("svae", "svae-da", "csg", "csg-ind", "csg-da")
PAPERS_CNBB: Settings = {"reduction": "sum", "quantisation_weight": 3e-6, "balancing_steps": 4}

FROZEN = Profile("the default settings on a frozen backbone, in place of the paper's fine-tuning")

# One rate for all layers, held constant, and the last epoch is kept.
PLAIN_ADAM: Settings = {
    "optimiser": "adam",
    "schedule": "constant",
    "backbone_lr_factor": 1,
    "weight_decay": 0,
    "selection": "last",
}
_FINE_TUNING: Settings = {**PLAIN_ADAM, "lr": 5e-5, "batch_size": 32, "image_size": 224}


def domain_profiles(epochs: int) -> dict[str, Profile]:
    """For PACS and VLCS, which both papers use, each in its own way."""
    front_door = Profile(
        f"the front-door paper's protocol: ResNet-18 fine-tuned for {epochs} epochs",
        RESNET_18,
        finetune=True,
        settings={**_FINE_TUNING, "epochs": epochs},
        by_method={"frontdoor": {"mediator": "dropout", "branch": "conv5", "warm_up": 3 / epochs}},
    )
    generative = {"s_dim": 512, "v_dim": 128, "elbo_weight": 1e-7, "pi_weight": 1}
    csg = Profile(
        "the CSG authors' protocol: ResNet-50 fine-tuned for 40 epochs",
        RESNET_50,
        finetune=True,
        settings={**_FINE_TUNING, "epochs": 40, **generative},
    )
    return {"frozen": FROZEN, "paper": front_door, "paper-csg": csg}
