"""Layout detection for sheets and six-file sets that Pillow wrote."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cubelight.addon.convert.reading import InputSettings, read_cubemap
from cubelight.addon.errors import CubelightError
from cubelight.addon.texture.color import encode_srgb_bytes
from support import cubes

SIZE = 32


def encode_faces(cube):
    return np.array([encode_srgb_bytes(face) for face in cube.faces])


FACES = encode_faces(cubes.create_smooth_cubemap(SIZE))


def save_sheet(path, rows, faces=FACES, turned=False):
    """Fill unused cells with noise, which simulates credits."""
    filler = encode_faces(cubes.create_noise_cubemap(SIZE))[0]
    faces = [*faces[:5], np.rot90(faces[5], 2 * turned)]
    cells = [[filler if cell == "." else faces[int(cell)] for cell in row] for row in rows.split()]
    Image.fromarray(np.vstack([np.hstack(row) for row in cells])).save(path)
    return path


def save_face_set(directory, names, faces=FACES):
    """`names` are those of +X, -X, +Y, -Y, +Z and -Z."""
    files = [directory / (name if "." in name else name + ".png") for name in names.split(",")]
    for file, face in zip(files, faces, strict=True):
        Image.fromarray(face).save(file)
    return files


@pytest.mark.parametrize(
    ("rows", "turned"),
    [
        *[(rows, False) for rows in ("012345", "0 1 2 3 4 5", "012 345", "01 23 45", ".2.. 1405 .3..")],
        *[(rows, False) for rows in ("2... 4051 3...", ".2. 140 .3. .5.", "102345")],
        (".2. 140 .3. .5.", True),
    ],
)
def test_read_cubemap_detects_sheet_layout(tmp_path, rows, turned):
    result = read_cubemap(save_sheet(tmp_path / "sky.png", rows, turned=turned))
    assert np.array_equal(encode_faces(result.cube), FACES)
    assert "edges join" in result.summary
    assert not result.warnings


@pytest.mark.parametrize("extension", ["tga", "TIF", "bmp", "webp", "jpg"])
def test_read_cubemap_accepts_image_format(tmp_path, extension):
    Image.fromarray(np.hstack(FACES)[..., :3]).save(file := tmp_path / f"sky.{extension}")
    assert np.abs(read_cubemap(file).cube.faces - cubes.create_smooth_cubemap(SIZE).faces).mean() < 0.02


def test_read_cubemap_decodes_16_bit_png_as_srgb(tmp_path):
    Image.fromarray(np.full((4, 24), 32768, np.uint16)).save(file := tmp_path / "sky.png")
    assert np.allclose(read_cubemap(file).cube.faces, (0.214, 0.214, 0.214, 1), atol=0.001)


@pytest.mark.parametrize("turned", [False, True])
def test_read_cubemap_orients_labeled_cross_upright(tmp_path, turned):
    images = [Image.new("RGBA", (SIZE, SIZE), tuple(face[0, 0])) for face in FACES]
    for index, image in enumerate(images):
        ImageDraw.Draw(image).text((3, 3), f"No {index}")
    result = read_cubemap(save_sheet(tmp_path / "a.png", ".2. 140 .3. .5.", np.array(images), turned))
    assert np.array_equal(encode_faces(result.cube), images)


def test_ambiguous_edges_use_default_convention_unless_overridden(tmp_path):
    faces = encode_faces(cubes.create_noise_cubemap(SIZE, 1))
    default_result = read_cubemap(save_sheet(tmp_path / "a.png", ".2. 140 .3. .5.", faces, turned=True))
    assert np.array_equal(encode_faces(default_result.cube), faces)
    assert "ambiguous" in default_result.warnings[0]
    upright = save_sheet(tmp_path / "b.png", ".2. 140 .3. .5.", faces)
    assert np.array_equal(
        encode_faces(read_cubemap(upright, InputSettings(from_layout="vcross-upright")).cube), faces
    )

    file = save_face_set(tmp_path, "right,left,up,down,front,back", faces)[0]
    assert np.array_equal(encode_faces(read_cubemap(file).cube), faces)
    assert "From (--from) overrides" in read_cubemap(file).warnings[0]
    # Unity's "left" is its +X, which is Blender's -X.
    assert np.array_equal(encode_faces(read_cubemap(file, InputSettings("unity")).cube)[1], faces[1])


@pytest.mark.parametrize(
    "names",
    [
        "px,nx,py,ny,pz,nz",
        "Été PosX.PNG,été negx.png,ÉTÉ POSY.png,Été NegY.tga,Été PosZ.png,Été NegZ.png",
        "pos-x,neg-x,pos-y,neg-y,pos-z,neg-z",
        "a_positive_x_2k,a_negative_x_2k,a_positive_y_2k,a_negative_y_2k,a_positive_z_2k,a_negative_z_2k",
        "sky+X,sky-X,sky+Y,sky-Y,sky+Z,sky-Z",
        "xp,xn,yp,yn,zp,zn",
        "brightRight,brightLeft,brightTop,brightBottom,brightFront,brightBack",
        "left,right,up,down,front,back",
        "s_right1,s_left2,s_top3,s_bottom4,s_front5,s_back6",
        "s_rt,s_lf,s_up,s_dn,s_fr,s_bk",
        "s_rt,s_lf,s_up,s_dn,s_ft,s_bk",
        "east,west,up,down,north,south",
        "pano_r,pano_l,pano_u,pano_d,pano_f,pano_b",
        "sky1_0,sky1_1,sky1_2,sky1_3,sky1_4,sky1_5",
    ],
)
def test_read_cubemap_finds_face_set_from_directory_or_file(tmp_path, names):
    files = save_face_set(tmp_path, names)
    (tmp_path / "readme.txt").write_text("Credits")
    for path in (tmp_path, files[1], files[4]):
        result = read_cubemap(path)
        assert np.array_equal(encode_faces(result.cube), FACES)
        assert sorted(result.files) == sorted(files)


def test_quake_face_names_select_quake_axes(tmp_path):
    rotated_faces = [*FACES[:2], np.rot90(FACES[2], -1), np.rot90(FACES[3], 1), *FACES[4:]]
    result = read_cubemap(
        save_face_set(tmp_path, "unitrt,unitlf,unitup,unitdn,unitbk,unitft", rotated_faces)[0]
    )
    assert np.array_equal(encode_faces(result.cube), FACES)
    assert "Quake" in result.summary


def test_read_cubemap_corrects_rotated_top_with_blank_bottom(tmp_path):
    faces = FACES.copy()
    faces[3] = 0
    save_face_set(tmp_path, "right,left,top,bottom,front,back", [*faces[:2], np.rot90(faces[2]), *faces[3:]])
    result = read_cubemap(tmp_path)
    assert np.array_equal(encode_faces(result.cube), faces)
    assert "top turned 270°" in result.summary


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_read_cubemap_keeps_order_of_noise_faces(tmp_path, size):
    for seed in range(5):
        faces = encode_faces(cubes.create_noise_cubemap(size, seed))
        assert np.array_equal(
            encode_faces(read_cubemap(save_sheet(tmp_path / "a.png", "012345", faces)).cube), faces
        )


def test_invalid_face_set_error_names_cause(tmp_path):
    with pytest.raises(CubelightError, match="no six images"):
        read_cubemap(tmp_path)
    files = save_face_set(tmp_path, "px,nx,py,ny,pz,nz")
    files[5].unlink()
    for path in (tmp_path, files[0]):
        with pytest.raises(CubelightError, match="'nz' is missing"):
            read_cubemap(path)
    for sky in ("day", "night"):
        save_face_set(tmp_path, ",".join(sky + sign + axis for axis in "xyz" for sign in "pn"))
    with pytest.raises(CubelightError, match="2 cubemaps"):
        read_cubemap(tmp_path)


@pytest.mark.parametrize("entry_index", [0, 3])
def test_read_cubemap_upscales_a_tiny_bottom_face(tmp_path, entry_index):
    faces = FACES.copy()
    faces[3] = 40
    files = save_face_set(tmp_path, "px,nx,py,ny,pz,nz", [*faces[:3], faces[3, :2, :2], *faces[4:]])
    result = read_cubemap(files[entry_index])
    assert np.array_equal(encode_faces(result.cube), faces)
    assert not result.warnings


def test_read_cubemap_stretches_non_square_sides(tmp_path):
    faces = [
        face if index in (2, 3) else np.array(Image.fromarray(face).reduce((1, 2)))
        for index, face in enumerate(FACES)
    ]
    result = read_cubemap(save_face_set(tmp_path, "left,right,up,down,front,back", faces)[0])
    assert np.abs(result.cube.faces - cubes.create_smooth_cubemap(SIZE).faces).mean() < 0.005
    assert "stretched to 32×32: right.png (32×16)" in result.warnings[0]


@pytest.mark.parametrize("peak", [40, 20])
def test_read_cubemap_orders_dark_jpeg_faces(tmp_path, peak):
    waves = np.random.default_rng(5).normal(size=(3, 8)) * 4
    clouds = np.sin(cubes.compute_lookup_vectors(256) @ waves + np.arange(8)).sum(axis=-1, keepdims=True)
    faces = (np.clip(clouds / clouds.max() + 0.2, 0, 1) * (0.3, 1, 0.6) * peak).round().astype(np.uint8)
    save_face_set(tmp_path, "left.jpg,right.jpg,up.jpg,down.jpg,front.jpg,back.jpg", faces)
    assert np.abs(encode_faces(read_cubemap(tmp_path).cube)[..., :3] - faces.astype(int)).mean() < 1


@pytest.mark.parametrize("size", [(256, 131), (250, 128), (1000, 512), (1025, 512), (1024, 500)])
def test_read_cubemap_accepts_a_panorama_near_two_to_one(tmp_path, size):
    source = Image.fromarray(
        encode_srgb_bytes(cubes.encode_directions(cubes.compute_panorama_directions(256)))
    )
    source.resize(size).save(tmp_path / "a.png")
    faces = read_cubemap(tmp_path / "a.png", InputSettings(size=16)).cube.faces
    assert np.abs(faces - cubes.encode_directions(cubes.compute_blender_directions(16))).max() < 0.02


@pytest.mark.parametrize("size", [(320, 180), (420, 180)])
def test_read_cubemap_rejects_a_wide_photograph(tmp_path, size):
    Image.new("RGB", size).save(tmp_path / "a.png")
    with pytest.raises(CubelightError, match="flat"):
        read_cubemap(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("sky.vtf", b"VTF\0\7\0\0\0", "Valve VTF"),
        ("sky.jpg", b"\0\0\0\x18ftypheic", "HEIF"),
        ("sky.zip", b"PK\3\4", "archive"),
        ("sky.hdr", b"version https://git-lfs", "Git LFS pointer"),
    ],
    ids=["vtf", "heif", "zip", "lfs"],
)
def test_read_cubemap_names_an_unsupported_format(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data + bytes(64))
    with pytest.raises(CubelightError, match=f"{cause}.*not supported"):
        read_cubemap(tmp_path / name)


def test_read_cubemap_does_not_group_numbered_sheets(tmp_path):
    files = [save_sheet(tmp_path / f"frame{number}.png", "012345") for number in range(6)]
    assert read_cubemap(files[0]).files == files[:1]
