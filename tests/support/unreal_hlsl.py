"""Compile the Custom expressions of an Unreal export with glslang's HLSL front end."""

import json
import shutil
import subprocess

import pytest

needs_glslang = pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslang")
HLSL_PRELUDE = """
#define Texture2DSampleLevel(texture, state, uv, level) texture.SampleLevel(state, uv, level)
#define TextureCubeSampleLevel Texture2DSampleLevel
float4 main() : SV_Target { return 0; }
"""
OUTPUT_SIZES = {"RGB": 3, "RGBA": 4, "G": 1, "B": 1, "A": 1}
EXPRESSION_SIZES = {"ScalarParameter": 1, "Constant": 1, "TextureCoordinate": 2, "SceneTexture": 4}


def count_components(expressions, index, output):
    expression = expressions[index]
    name = expression["class"].removeprefix("MaterialExpression")
    if name == "Custom":
        return int(expression["properties"]["output_type"]["member"][-1])
    if name in ("Add", "Multiply", "LinearInterpolate", "LightmassReplace"):
        return max(count_components(expressions, *pin) for pin in expression["inputs"].values())
    return OUTPUT_SIZES[output] if output else EXPRESSION_SIZES.get(name, 3)


def format_function(name, expressions, index):
    """Return a Custom expression as the function that Unreal makes of it."""
    parameters = []
    for input_name, (source, output) in expressions[index]["inputs"].items():
        if expressions[source]["class"].endswith("TextureObjectParameter"):
            is_cube = "_Cube" in expressions[source]["properties"]["texture"]["asset"]
            parameters += [
                f"Texture{'Cube' if is_cube else '2D'} {input_name}",
                f"SamplerState {input_name}Sampler",
            ]
        else:
            parameters.append(f"float{count_components(expressions, source, output)} {input_name}")
    signature = f"float{count_components(expressions, index, '')} {name}({', '.join(parameters)})"
    return f"{signature} {{\n{expressions[index]['properties']['code']}\n}}".replace("float1", "float")


def compile_custom_expressions(directory):
    """Return their descriptions. Raise AssertionError if one does not compile."""
    functions, descriptions = [], set()
    for material in json.loads((directory / "unreal.json").read_text())["materials"]:
        for index, expression in enumerate(material["expressions"]):
            if expression["class"] == "MaterialExpressionCustom":
                functions.append(
                    format_function(f"{material['name']}_{index}", material["expressions"], index)
                )
                descriptions.add(expression["properties"]["description"])
    (directory / "custom.frag").write_text("\n".join([HLSL_PRELUDE, *functions]))
    command = ["glslangValidator", "-D", "-V", "-e", "main", "custom.frag"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout
    return descriptions
