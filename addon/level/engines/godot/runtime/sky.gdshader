shader_type sky;
render_mode disable_fog;

#define VIEW_ORIGIN vec3(0.0)
#include "sky.gdshaderinc"
