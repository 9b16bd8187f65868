shader_type sky;
render_mode disable_fog;

#define VIEW_ORIGIN POSITION
#include "sky.gdshaderinc"
