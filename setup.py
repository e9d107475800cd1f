"""Package metadata. Build and tool settings are in pyproject.toml."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (ROOT / "asyncrl/version.py").read_text("utf-8"))[0]

FEATURES = {
    "box2d": ["gymnasium[box2d]"],
    "gym": ["gym>=0.26,<0.27"],
    "mujoco": ["gymnasium[mujoco]"],
    "onnx": ["onnxruntime>=1.20", "tf2onnx>=1.17"],
    "pettingzoo": ["pettingzoo>=1.24"],
}

setup(
    name="asyncrl",
    version=VERSION,
    description="Asynchronous reinforcement learning through a TensorFlow parameter server",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    packages=find_packages(include=["asyncrl", "asyncrl.*"]),
    package_data={"asyncrl": ["py.typed"]},
    python_requires=">=3.10",
    install_requires=[
        "ale-py>=0.12.1,<0.13",
        "cloudpickle>=3",
        "cryptography>=42",
        "gymnasium>=1.2,<2",
        "h5py>=3.11,<3.15",
        "imageio-ffmpeg>=0.5",
        "keras>=3.12,<4",
        "matplotlib>=3.10",
        "ml_dtypes<0.7",  # TensorFlow's import takes almost a second longer with 0.7.
        "numpy>=2,<3",
        "psutil>=6",
        "pydantic>=2.9,<3",
        "pygame-ce>=2.5",
        "rich>=13",
        "ruamel.yaml>=0.18",
        "tensorboardX>=2.6.4",
        "tensorflow>=2.22,<2.23",
        "zstandard>=0.23",
    ],
    extras_require={
        **FEATURES,
        "all": sorted({package for packages in FEATURES.values() for package in packages}),
        "dev": [
            *FEATURES["gym"],
            *FEATURES["onnx"],
            *FEATURES["pettingzoo"],
            "hypothesis>=6.100",
            "import-linter>=2.5",
            "minigrid>=3",
            "mpe2>=1.2",
            "mypy>=2.5,<2.6",
            "optuna>=4",
            "popgym>=1.0.7",
            "pytest>=8",
            "pytest-xdist>=3.6",
            "ruff>=0.17,<0.18",
            "setuptools>=70.1",
            "tensorboard>=2.20",
            "types-psutil",
        ],
    },
    entry_points={
        "console_scripts": [
            "asyncrl-train = asyncrl.cli.train:main",
            "asyncrl-eval = asyncrl.cli.evaluate:main",
            "asyncrl-plot = asyncrl.cli.plot:main",
            "asyncrl-export = asyncrl.cli.export:main",
        ]
    },
    classifiers=[
        "Intended Audience :: Science/Research",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
    ],
)
