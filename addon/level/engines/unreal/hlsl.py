"""The bodies of Custom material expressions. docs/level-format.md has the formulas.

Vectors are in Unreal's axes and centimeters; `.xzy` gives glTF's axes.
"""

DIRECTIONAL_LIGHTMAP = "Light * max(0, Direction.a + dot(Direction.rgb, Normal.xzy))"

#: The texture's filter interpolates x and z within a layer, and the code interpolates two layers.
LIGHT_VOLUME = """
    float3 cell = clamp((Position - VolumeMinimum) / VolumeSize * VolumeCounts - 0.5, 0, VolumeCounts - 1);
    float2 size = float2(9 * VolumeCounts.x, VolumeCounts.y * VolumeCounts.z);
    float layer = floor(cell.z);
    float2 rows = cell.y + 0.5 + VolumeCounts.y * float2(layer, min(layer + 1, VolumeCounts.z - 1));
    float3 n = Normal.xzy;
    float weights[9] = {
        0.282095, 0.325735 * n.y, 0.325735 * n.z, 0.325735 * n.x,
        0.273137 * n.x * n.y, 0.273137 * n.y * n.z, 0.078848 * (3 * n.z * n.z - 1),
        0.273137 * n.x * n.z, 0.136569 * (n.x * n.x - n.y * n.y)};
    float3 light = 0;
    for (int index = 0; index < 9; index++)
    {
        float column = cell.x + 0.5 + VolumeCounts.x * index;
        float3 lower = Texture2DSampleLevel(Volume, VolumeSampler, float2(column, rows.x) / size, 0).rgb;
        float3 upper = Texture2DSampleLevel(Volume, VolumeSampler, float2(column, rows.y) / size, 0).rgb;
        light += weights[index] * lerp(lower, upper, cell.z - layer);
    }
    return max(light, 0);
"""

#: Without a lightmap of its own, Unreal fades reflection captures out between roughness 0.1 and 0.3.
#: The baked light stands in for them there.
BAKED_LIGHT = """
    float3 f0 = lerp(0.08 * Specular, Color, Metallic);
    float grazing = pow(1 - saturate(abs(dot(Normal, ToCamera))), 5) * saturate(50 * f0.g);
    float3 reflectance = lerp(f0, max(1 - Roughness, f0), grazing);
    float3 diffuse = Color * (1 - Metallic) * (1 - reflectance);
    return Emission + Light * (diffuse + reflectance * smoothstep(0.1, 0.3, Roughness));
"""

PHONG = """
    float3 offset = LightVector - Position * IsPointLight;
    float3 toLight = normalize(offset);
    float attenuation = saturate(1 - length(offset) * InverseLightRadius);
    float cosine = dot(Normal, toLight);
    float highlight = pow(max(dot(reflect(-ToCamera, Normal), toLight), 1e-6), SpecularPower) * (cosine > 0);
    float3 direct = LightColor * Color * saturate(cosine) + SpecularColor * highlight;
    return AmbientColor * Color + attenuation * direct;
"""

#: `BoxAxis` is the box's X axis.
BOX_PROJECTION = """
    float3x3 toBox = float3x3(BoxAxis, float3(-BoxAxis.y, BoxAxis.x, 0), float3(0, 0, 1));
    float3 start = mul(toBox, Position - BoxCenter);
    float3 ray = mul(toBox, Ray);
    float3 distances = (BoxExtent - start * sign(ray)) / max(abs(ray), 1e-6);
    return Position + Ray * max(min(distances.x, min(distances.y, distances.z)), 0) - CaptureOrigin;
"""

CHROME_AMOUNT = (
    "ChromeAmount * lerp(1, 0.04 + 0.96 * pow(1 - saturate(abs(dot(Normal, ToCamera))), 5), ChromeFresnel)"
)
CHROME = (
    "lerp(Surface, ReflectionColor * TextureCubeSampleLevel(Cube, CubeSampler, Ray, ChromeMip).rgb, Amount)"
)
MIRROR_AMOUNT = """
    float fresnel = lerp(MirrorF0, 1, pow(1 - saturate(abs(dot(Normal, ToCamera))), 5));
    return Alpha * MirrorStrength * lerp(1, fresnel, MirrorFresnel);
"""

#: By `Fog.kind`. Height fog is Unreal's own.
FOG_AMOUNTS = {
    kind: f"float s = max(distance(Position, CameraPosition) - FogStart, 0) * FogScale;\nreturn {formula};"
    for kind, formula in (
        ("DISTANCE", "saturate(s)"),
        ("EXPONENTIAL", "1 - exp(-s)"),
        ("EXPONENTIAL_SQUARED", "1 - exp(-s * s)"),
    )
}

SKY = "TextureCubeSampleLevel(Cube, CubeSampler, Ray, 0).rgb"
SKY_FOG = "lerp(FogColor, Sky, smoothstep(0, FogHorizon, -ToCamera.z))"

DISPLAY_TRANSFORM = """
    float3 texel = saturate(log2(1 + max(Scene.rgb, 0) / Toe) / Stops) * (Size - 1);
    float slice = min(floor(texel.b), Size - 2);
    float2 uv = (texel.rg + float2(slice * Size, 0) + 0.5) / float2(Size * Size, Size);
    float3 lower = Texture2DSampleLevel(Lut, LutSampler, uv, 0).rgb;
    float3 upper = Texture2DSampleLevel(Lut, LutSampler, uv + float2(1 / Size, 0), 0).rgb;
    return lerp(lower, upper, texel.b - slice);
"""
