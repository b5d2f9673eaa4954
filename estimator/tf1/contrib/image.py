"""The geometric transformations of `tf.contrib.image`.

A transform is eight numbers: the 3x3 matrix that takes a point `(x, y, 1)` of the result to its
source in the image, row by row, without the last entry, which is 1.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.compat import v1

Values: TypeAlias = tf.Tensor | ArrayLike


def transform(
    images: Values,
    transforms: Values,
    interpolation: str = "NEAREST",
    output_shape: Values | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Warps images. Points whose source is outside the image become 0.

    Args:
        images: A batch `[count, height, width, channels]`, or one image with or without channels.
        transforms: One transform, or one for each image.
        interpolation: `NEAREST` or `BILINEAR`.
        output_shape: The result's height and width. The default is the image's.
        name: The name scope.

    Returns:
        The warped images, of the same rank and type.

    Raises:
        TypeError: If the rank of `images` is not known to be 2, 3 or 4.
    """
    with v1.name_scope(name, "transform"):
        images = tf.convert_to_tensor(images)
        batch = _as_batch(images)
        if output_shape is None:
            size = batch.shape[1:3]
            output_shape = size.as_list() if size.is_fully_defined() else tf.shape(batch)[1:3]
        warped = _warp(batch, _rows(transforms, 8), output_shape, interpolation.upper())
        rank = images.shape.rank
        return warped if rank == 4 else warped[0] if rank == 3 else warped[0, :, :, 0]


def rotate(
    images: Values, angles: Values, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Turns images anticlockwise about their centre.

    Args:
        images: As for `transform`.
        angles: One angle in radians, or one for each image.
        interpolation: As for `transform`.
        name: The name scope.

    Returns:
        The turned images, of the same shape and type.
    """
    with v1.name_scope(name, "rotate"):
        size = tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images))), tf.float32)
        turns = angles_to_projective_transforms(angles, size[1], size[2])
        return transform(images, turns, interpolation)


def translate(
    images: Values, translations: Values, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Shifts images.

    Args:
        images: As for `transform`.
        translations: The pixels to the right and down, once or for each image.
        interpolation: As for `transform`.
        name: The name scope.

    Returns:
        The shifted images, of the same shape and type.
    """
    with v1.name_scope(name, "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def translations_to_projective_transforms(
    translations: Values, name: str | None = None
) -> tf.Tensor:
    """Makes the transforms that `translate` applies.

    Args:
        translations: As for `translate`.
        name: The name scope.

    Returns:
        One row for each translation.
    """
    with v1.name_scope(name, "translations_to_projective_transforms"):
        right, down = tf.unstack(_rows(translations, 2), axis=1)
        one, zero = tf.ones_like(right), tf.zeros_like(right)
        return tf.stack([one, zero, -right, zero, one, -down, zero, zero], axis=1)


def angles_to_projective_transforms(
    angles: Values, image_height: Values, image_width: Values, name: str | None = None
) -> tf.Tensor:
    """Makes the transforms that `rotate` applies.

    Args:
        angles: As for `rotate`.
        image_height: The images' height.
        image_width: Their width.
        name: The name scope.

    Returns:
        One row for each angle.
    """
    with v1.name_scope(name, "angles_to_projective_transforms"):
        angles = _rows(angles, 1)[:, 0]
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        x, y = ((tf.cast(side, tf.float32) - 1) / 2 for side in (image_width, image_height))
        # The last column moves the centre (x, y) back to where it was.
        first, second = [cos, -sin, x - (cos * x - sin * y)], [sin, cos, y - (sin * x + cos * y)]
        return tf.stack([*first, *second, zero, zero], axis=1)


def compose_transforms(*transforms: Values) -> tf.Tensor:
    """Joins transforms into one.

    Args:
        *transforms: Transforms, or equally long batches of them, in the order that they apply.

    Returns:
        A batch of transforms.
    """
    product = functools.reduce(tf.matmul, map(flat_transforms_to_matrices, transforms))
    return matrices_to_flat_transforms(product)


def flat_transforms_to_matrices(transforms: Values) -> tf.Tensor:
    """Writes transforms as matrices.

    Args:
        transforms: One transform, or a batch.

    Returns:
        A tensor of shape `[count, 3, 3]`.
    """
    return tf.reshape(tf.pad(_rows(transforms, 8), [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Values) -> tf.Tensor:
    """Writes matrices as transforms.

    Args:
        transform_matrices: One 3x3 matrix, or a batch.

    Returns:
        A tensor of shape `[count, 8]`.
    """
    entries = _rows(transform_matrices, 9)
    return entries[:, :8] / entries[:, 8:]


def _warp(batch: tf.Tensor, transforms: tf.Tensor, size: Values, interpolation: str) -> tf.Tensor:
    """The gradient is warped back by the inverse, as in 1.15. TensorFlow 2.23 has another one."""
    warp = functools.partial(tf.raw_ops.ImageProjectiveTransformV2, interpolation=interpolation)

    @tf.custom_gradient
    def forward(images: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def backward(gradient: tf.Tensor) -> tuple[tf.Tensor, None]:
            undo = matrices_to_flat_transforms(tf.linalg.inv(flat_transforms_to_matrices(rows)))
            return warp(images=gradient, transforms=undo, output_shape=tf.shape(images)[1:3]), None

        return warp(images=images, transforms=rows, output_shape=size), backward

    return forward(batch, transforms)


def _rows(values: Values, width: int) -> tf.Tensor:
    return tf.reshape(
        tf.cast(tf.convert_to_tensor(values, dtype_hint=tf.float32), "float32"), [-1, width]
    )


def _as_batch(images: tf.Tensor) -> tf.Tensor:
    rank = images.shape.rank
    if rank not in (2, 3, 4):
        raise TypeError(
            f"`images` must have a known rank of 2, 3 or 4. Its shape is {images.shape}."
        )
    return images if rank == 4 else images[None] if rank == 3 else images[None, :, :, None]
