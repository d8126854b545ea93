"""Maps in anatomical space, by nilearn: axial slices on the MNI152 template, and the cortex."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from confrun.data.anatomy import LEFT, RIGHT
from confrun.report.figures import canvas
from confrun.report.layouts import Cortex, Map, Volume

CUTS = 7
DPI = 300
PALE = 0.45
"""The opacity of what is not significant."""
MIN_IN_TEMPLATE = 0.6
VIEWS = ((LEFT, "lateral"), (LEFT, "medial"), (RIGHT, "medial"), (RIGHT, "lateral"))
OVERLAP_COLOURS = ("#56b4e9", "#f0e442", "#222222", "#d55e00")  # four greys as well


class Scale(NamedTuple):
    """What the colours mean: a signed number, or with `classes` the codes 1, 2, ..."""

    label: str
    tested: bool = True
    """Whether what is marked is significant."""
    classes: Sequence[str] = ()

    def colours(self, maps: Mapping[str, Map]) -> tuple[Colormap, Normalize]:
        if count := len(self.classes):
            return ListedColormap(OVERLAP_COLOURS[:count]), Normalize(0.5, count + 0.5)
        top = max(np.abs(each.values).max() for each in maps.values()) or 1
        return colormaps["RdBu_r"], Normalize(-top, top)


class Strip(NamedTuple):
    """A row of brains as pixels, and the words under each."""

    pixels: np.ndarray
    labels: Sequence[str]


def slices(maps: Mapping[str, Map], volume: Volume, scale: Scale) -> Figure:
    """Draw a row of axial slices for each map. What is significant is opaque, and outlined."""
    from nibabel import Nifti1Image
    from nilearn.plotting import plot_stat_map

    def image(values: np.ndarray) -> Nifti1Image:
        return Nifti1Image(np.pad(values, (1, 0)).astype(np.float32)[volume.numbers], volume.affine)

    (cmap, norm), heights = scale.colours(maps), cut_heights(maps, volume)
    inside = image(np.ones(len(next(iter(maps.values())).values)))
    underlay = _template() if in_template(volume) else inside

    def strip(own: Map) -> Strip:
        opacity = image(_opacity(own, norm, scale))
        np.asarray(opacity.dataobj)[0, 0, 0] = 1  # in the margin: nilearn scales to the largest

        def draw(figure: Figure) -> None:
            display = plot_stat_map(
                image(own.values), underlay, heights, display_mode="z",
                axes=figure.add_axes((0, 0, 1, 1)), colorbar=False, annotate=False, black_bg=False,
                cmap=cmap, vmin=norm.vmin, vmax=norm.vmax, symmetric_cbar=False, dim=0.3,
                transparency=opacity,
            )  # fmt: skip
            for sign, style in ((1, "solid"), (-1, "dashed")):
                if (marked := own.marked & (sign * own.values > 0)).any():
                    look = {"colors": "k", "linewidths": 0.5, "linestyles": style}
                    display.add_contours(image(marked), levels=[0.5], **look)

        return Strip(pixels_of(draw, len(heights) * 0.9, 1.1), [f"z = {h:z.0f}" for h in heights])

    return strips({title: strip(own) for title, own in maps.items()}, scale, cmap, norm, True)


def cut_heights(maps: Mapping[str, Map], volume: Volume) -> list[float]:
    """Cut the volume into slabs, and return the height in mm of each one's strongest slice."""
    strength = sum(own.values**2 * (own.marked + 1e-3) for own in maps.values())
    signal = np.pad(strength, (1, 0))[volume.numbers].sum(axis=(0, 1))
    area = np.count_nonzero(volume.numbers, axis=(0, 1))
    usable = np.flatnonzero((area >= 0.25 * area.max()) | (signal > 0.25 * signal.max()))
    cuts = [slab[np.argmax(signal[slab])] for slab in np.array_split(usable, CUTS) if len(slab)]
    middle = np.array(volume.numbers.shape[:2]) / 2
    return [float((volume.affine @ [*middle, cut, 1])[2]) for cut in cuts]


def in_template(volume: Volume) -> bool:
    """Say whether most of the features lie where the MNI152 template has brain."""
    from nibabel.affines import apply_affine
    from scipy.ndimage import map_coordinates

    template = _template()
    voxels = apply_affine(
        np.linalg.solve(template.affine, volume.affine), np.argwhere(volume.numbers)
    )
    return np.mean(map_coordinates(template.get_fdata(), voxels.T, order=0) > 0) >= MIN_IN_TEMPLATE


def cortex(maps: Mapping[str, Map], layout: Cortex, scale: Scale) -> Figure:
    """Draw each map on the lateral and medial surfaces. What is significant is opaque."""
    from nilearn.plotting import plot_surf

    cmap, norm = scale.colours(maps)
    views = [(side, view) for side, view in VIEWS if side in layout.numbers]
    surfaces = {side: _surface(layout, side) for side in layout.numbers}

    def strip(own: Map) -> Strip:
        # nilearn has no opacity by vertex, so the rest is pale by being nearer to zero.
        values = np.append(np.nan, own.values * np.where(own.marked, 1, PALE / 2))

        def draw(figure: Figure) -> None:
            for place, (side, view) in enumerate(views):
                mesh, depth, numbers = surfaces[side]
                box = ((place - 0.1) / len(views), -0.2, 1.2 / len(views), 1.35)
                ax = figure.add_axes(box, projection="3d", facecolor="none")
                plot_surf(
                    mesh, values[numbers], depth, side, view, cmap=cmap, vmin=norm.vmin,
                    vmax=norm.vmax, threshold=1e-9, colorbar=False, bg_on_data=True, axes=ax,
                    avg_method="median" if scale.classes else "mean",
                )  # fmt: skip

        return Strip(pixels_of(draw, len(views) * 1.55, 1.25), [f"{s}, {v}" for s, v in views])

    return strips({title: strip(own) for title, own in maps.items()}, scale, cmap, norm)


def strips(
    rows: Mapping[str, Strip], scale: Scale, cmap: Colormap, norm: Normalize, outlined: bool = False
) -> Figure:
    """Lay the strips one under another, beside a colour bar or under the classes' legend."""
    legend: dict[str, Any] = {
        name: Patch(color=colour)
        for name, colour in zip(scale.classes, OVERLAP_COLOURS, strict=False)
    }
    if outlined and scale.tested:
        styles = {"Significant, positive": "-", "Significant, negative": "--"}
        legend = {k: Line2D([], [], color="k", lw=0.7, ls=style) for k, style in styles.items()}
    tall, wide = np.array(next(iter(rows.values())).pixels.shape[:2]) / DPI
    figure, axes = canvas.panels(
        list(rows),
        columns=int(canvas.WIDTH / wide),
        height=tall,
        widest=2 * wide,
        gutter=0.05,
        legend=legend,
    )
    for ax, (pixels, labels) in zip(axes, rows.values(), strict=True):
        ax.imshow(pixels)
        ax.set_axis_off()
        for place, label in enumerate(labels):
            x = (place + 0.5) / len(labels)
            ax.text(x, -0.02, label, transform=ax.transAxes, va="top", ha="center")
        if outlined:
            ax.text(0, 0.95, "L", transform=ax.transAxes, va="top")
    if not scale.classes:
        colour_bar(axes, cmap, norm, scale.label)
    return figure


def colour_bar(axes: Sequence[Any], cmap: Colormap, norm: Normalize, label: str) -> None:
    """Put a narrow bar in the margin right of the first row of panels."""
    ax = max(axes, key=lambda each: round(each.get_position().x0, 2))
    wide = ax.get_position().width * ax.figure.get_figwidth()
    bar = ax.figure.colorbar(
        ScalarMappable(norm, cmap), cax=ax.inset_axes((1, 0.05, 0.06 / wide, 0.8))
    )
    bar.ax.locator_params(nbins=4)
    bar.ax.tick_params(pad=1.5)
    bar.ax.set_title(label, pad=4)


def _opacity(own: Map, norm: Normalize, scale: Scale) -> np.ndarray:
    size = np.abs(own.values) / (norm.vmax or 1)
    return np.where(own.marked, 1, PALE * size if scale.tested else np.sqrt(size))


def pixels_of(draw: Callable[[Figure], None], wide: float, tall: float) -> np.ndarray:
    """Draw once: thousands of triangles or voxels would be slow, and large, in each format."""
    figure = Figure(figsize=(wide, tall), dpi=DPI)
    drawn = FigureCanvasAgg(figure)
    draw(figure)
    drawn.draw()
    return np.array(drawn.buffer_rgba())[..., :3]


@cache
def _template() -> Any:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def _surface(layout: Cortex, side: str) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return a hemisphere's mesh, how dark it is, and each vertex's feature."""
    from nilearn.datasets import load_fsaverage, load_fsaverage_data
    from scipy.spatial import KDTree

    numbers = layout.numbers[side]
    if layout.meshes:
        return layout.meshes[side], _shading(*layout.meshes[side]), numbers
    meshes = load_fsaverage("fsaverage5")
    sphere = meshes["sphere"].parts[side].coordinates
    nearest = KDTree(sphere[: len(numbers)]).query(sphere)[1]
    depth = load_fsaverage_data("fsaverage5", data_type="sulcal").data.parts[side]
    mesh = meshes["inflated"].parts[side]
    return mesh, _shading(mesh.coordinates, mesh.faces) + 0.15 * (depth > 0), numbers[nearest]


def _shading(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Darken each vertex as it turns away from a viewer at the side."""
    corners, normals = vertices[triangles], np.zeros(vertices.shape)
    across = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    np.add.at(normals, triangles, across[:, None])
    return 0.55 - 0.45 * np.abs(normals[:, 0]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-12)
