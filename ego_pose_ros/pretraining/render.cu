// Renders batches of stereo pairs into the virtual view. Figures are rasterised; rooms are traced.
// kernels.py defines the capital names. It also builds this as plain C++, for a CPU.

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define FOR_EACH(i) if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count)
#else
#include <math.h>
#define KERNEL extern "C" void
#define INLINE static inline
#define FOR_EACH(i) for (int i = 0; i < count; i++)
INLINE void atomicMin(unsigned *old, unsigned value) { if (value < *old) *old = value; }
#endif

struct V { float x, y, z; };
struct alignas(16) Row { V v; float w; };
struct alignas(4) Bytes { unsigned char r, g, b, a; };

struct Vertex { V position, normal; };
struct alignas(8) Triangle { short corner[3], slot; };
struct Transform { Row rows[3]; };
struct Camera { Transform camera_from_map; V origin; float zoom; };
// The unit box or ball under a transform, with a sphere round it. A radius of 0 ends the list.
struct Solid { Row sphere; Transform unit_from_map; float slot, is_ball, unused[2]; };
// A texture blends from `dark` over `span`. Its turn and scale are a complex number.
struct Material { float tile, real, imaginary, gloss; Row dark, span; };
// An ellipsoid on the body at rest, in the material `centre.w`: on one side, or both if 0.
struct Patch { Row centre; V per_metre; float side; };
struct Light {
  V lamp, direct, ambient, brighter_side, fold, warp;
  float softness, folds, stains;
};
struct Sensor {
  float blur, streak_x, streak_y, chroma_blur, radius, rim, centre_x, centre_y, half_width,
      half_height, vignette, saturation, gamma, black, noise, seed;
  V gain;
};

constexpr int PIXELS = SIZE * SIZE, CAMERAS = 3, LAMP = 2;  // the lamp's view finds the shadows
constexpr float NEAR = 0.016f, FAR = 99, PER_LOG_RANGE = 4500;  // within NEAR is the housing
constexpr unsigned EMPTY = 0x7fffffff, OTHER = 0x8000;  // OTHER marks a passer-by's triangle

INLINE V operator+(V a, V b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
INLINE V operator-(V a, V b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
INLINE V operator*(V a, V b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
INLINE V operator*(float s, V a) { return {s * a.x, s * a.y, s * a.z}; }
INLINE V same(float s) { return {s, s, s}; }
INLINE float dot(V a, V b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE V unit(V a) { return (1 / sqrtf(dot(a, a) + 1e-20f)) * a; }
INLINE float clip(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
INLINE V colour(Bytes p) { return {(float)p.r, (float)p.g, (float)p.b}; }
INLINE unsigned char level_of(float x) { return (unsigned char)(clip(x, 0, 255) + 0.5f); }
INLINE V turned(const Transform &t, V a) {
  return {dot(t.rows[0].v, a), dot(t.rows[1].v, a), dot(t.rows[2].v, a)};
}
INLINE V turned_back(const Transform &t, V a) {
  return a.x * t.rows[0].v + a.y * t.rows[1].v + a.z * t.rows[2].v;
}
INLINE V moved(const Transform &t, V a) {
  return turned(t, a) + V{t.rows[0].w, t.rows[1].w, t.rows[2].w};
}

// Three numbers from -1 to 1.
INLINE V scatter(unsigned seed) {
  for (int round = 0; round < 3; round++) seed = (seed ^ seed >> 15) * 0x2c1b3c6du + 1;
  return (1 / 511.5f) * V{float(seed >> 22), float(seed >> 12 & 1023), float(seed >> 2 & 1023)} -
         same(1);
}

// The pixel and the range of a point, then its angle from the axis.
INLINE Row project(const Camera &camera, V point) {
  V p = moved(camera.camera_from_map, point);
  float aside = sqrtf(p.x * p.x + p.y * p.y) + 1e-9f, angle = atan2f(aside, p.z);
  float within = fminf(angle, VIEW_ANGLE);  // the lens's polynomial turns back past its rim
  float radius = within * (1 + BEND * within * within) + 0.3f * (angle - within);
  float scale = FOCAL * camera.zoom * radius / aside, middle = (SIZE - 1) / 2.f;
  return {{middle + scale * p.x, middle + scale * p.y, sqrtf(dot(p, p))}, angle};
}

// An image between its pixels, 0 outside it. The fourth channel is in w.
INLINE Row sample(const Bytes *image, int width, int height, float x, float y) {
  int left = (int)floorf(x), top = (int)floorf(y);
  Row sum = {};
  for (int k = 0; k < 4; k++) {
    int column = left + (k & 1), row = top + (k >> 1);
    if (column < 0 || row < 0 || column >= width || row >= height) continue;
    float share = (1 - fabsf(x - column)) * (1 - fabsf(y - row));
    Bytes pixel = image[row * width + column];
    sum = {sum.v + share * colour(pixel), sum.w + share * pixel.a};
  }
  return sum;
}

// ---- Figures. The first `pairs` are the wearers; the rest pass by in the last pairs. ----

INLINE int pair_of(int figure, int pairs) {
  return figure < pairs ? figure : 2 * pairs - 1 - figure;
}

// For each figure and vertex: its normal, and its projection into each camera.
KERNEL pose(int count, int pairs, const int *casts, const int *counts, const Vertex *vertices,
            const Bytes *bones, const Row *weights, const Transform *poses, const Camera *cameras,
            Row *normals, Row *projected) {
  FOR_EACH(i) {
    int figure = i / VERTICES, vertex = i % VERTICES, cast = casts[figure];
    if (cast >= 0 && vertex < counts[2 * cast]) {
      int source = cast * VERTICES + vertex;
      Vertex rest = vertices[source];
      Bytes b = bones[source];
      Row w = weights[source];
      int bone[] = {b.r, b.g, b.b, b.a};
      float share[] = {w.v.x, w.v.y, w.v.z, w.w};
      V position = {}, normal = {};
      for (int k = 0; k < 4; k++) {
        Transform map_from_rest = poses[figure * BONES + bone[k]];
        position = position + share[k] * moved(map_from_rest, rest.position);
        normal = normal + share[k] * turned(map_from_rest, rest.normal);
      }
      normals[i] = {normal, 0};
      for (int c = 0; c < CAMERAS; c++)
        projected[(figure * CAMERAS + c) * VERTICES + vertex] =
            project(cameras[pair_of(figure, pairs) * CAMERAS + c], position);
    }
  }
}

// A pixel's weights for a triangle's corners, each over that corner's range.
INLINE V weigh(V a, V b, V c, float x, float y) {
  V areas = {(b.x - x) * (c.y - y) - (b.y - y) * (c.x - x),
             (c.x - x) * (a.y - y) - (c.y - y) * (a.x - x),
             (a.x - x) * (b.y - y) - (a.y - y) * (b.x - x)};
  return (1 / (areas.x + areas.y + areas.z)) * areas * V{1 / a.z, 1 / b.z, 1 / c.z};
}

INLINE void fill(Row a, Row b, Row c, unsigned name, unsigned *nearest) {
  if (fminf(a.w, fminf(b.w, c.w)) > VIEW_ANGLE || fmaxf(a.w, fmaxf(b.w, c.w)) > 2.5f) return;
  if (fmaxf(a.v.z, fmaxf(b.v.z, c.v.z)) < NEAR) return;
  int left = ceilf(fmaxf(fminf(a.v.x, fminf(b.v.x, c.v.x)), 0));
  int top = ceilf(fmaxf(fminf(a.v.y, fminf(b.v.y, c.v.y)), 0));
  int right = floorf(fminf(fmaxf(a.v.x, fmaxf(b.v.x, c.v.x)), SIZE - 1));
  int bottom = floorf(fminf(fmaxf(a.v.y, fmaxf(b.v.y, c.v.y)), SIZE - 1));
  for (int y = top; y <= bottom; y++)
    for (int x = left; x <= right; x++) {
      V w = weigh(a.v, b.v, c.v, x, y);
      float nearness = NEAR * (w.x + w.y + w.z);
      if (w.x >= -1e-4f && w.y >= -1e-4f && w.z >= -1e-4f && nearness < 1) {
        unsigned level = fminf(-logf(nearness) * PER_LOG_RANGE, 0x7ffe);
        atomicMin(&nearest[y * SIZE + x], level << 16 | name);
      }
    }
}

// For each figure, camera and triangle: keeps in `nearest` each pixel's log range and triangle.
KERNEL draw(int count, int pairs, const int *casts, const int *counts, const Triangle *triangles,
            const Row *projected, unsigned *nearest) {
  FOR_EACH(i) {
    int index = i % TRIANGLES, view = i / TRIANGLES, figure = view / CAMERAS, cast = casts[figure];
    if (cast >= 0 && index < counts[2 * cast + 1]) {
      Triangle t = triangles[cast * TRIANGLES + index];
      const Row *p = projected + view * VERTICES;
      fill(p[t.corner[0]], p[t.corner[1]], p[t.corner[2]], index | (figure < pairs ? 0 : OTHER),
           nearest + (pair_of(figure, pairs) * CAMERAS + view % CAMERAS) * PIXELS);
    }
  }
}

INLINE float range_of(unsigned nearest) {
  return nearest == EMPTY ? FAR : NEAR * expf((nearest >> 16) / PER_LOG_RANGE);
}

// ---- Rooms ----

// The nearest solid from `first` on that a ray meets within `range`, which it shortens; or -1.
INLINE int trace(const Solid *solids, int first, V origin, V ray, float &range) {
  int found = -1;
  for (int s = first; s < SOLIDS; s++) {
    Row sphere = solids[s].sphere;
    if (sphere.w == 0) break;
    V to = sphere.v - origin;
    float along = dot(to, ray);
    if (dot(to, to) - along * along > sphere.w * sphere.w || along < -sphere.w) continue;
    V o = moved(solids[s].unit_from_map, origin), d = turned(solids[s].unit_from_map, ray);
    float enter, leave;
    if (solids[s].is_ball) {
      float a = dot(d, d), b = dot(o, d), square = b * b - a * (dot(o, o) - 0.25f);
      if (square < 0) continue;
      enter = (-b - sqrtf(square)) / a, leave = (-b + sqrtf(square)) / a;
    } else {
      V per = {1 / d.x, 1 / d.y, 1 / d.z};
      V low = (same(-0.5f) - o) * per, high = (same(0.5f) - o) * per;
      enter = fmaxf(fminf(low.x, high.x), fmaxf(fminf(low.y, high.y), fminf(low.z, high.z)));
      leave = fminf(fmaxf(low.x, high.x), fminf(fmaxf(low.y, high.y), fmaxf(low.z, high.z)));
    }
    float hit = enter > 0 ? enter : leave;
    if (enter <= leave && hit > 0 && hit < range) range = hit, found = s;
  }
  return found;
}

// For each pair, camera and one of `size` rays: metres to the room, through the figures.
KERNEL survey(int count, int size, const V *rays, const Camera *cameras, const Solid *solids,
              float *ranges) {
  FOR_EACH(i) {
    int pair = i / size / 2;
    const Camera &camera = cameras[pair * CAMERAS + i / size % 2];
    V ray = turned_back(camera.camera_from_map, rays[i % size]);
    float range = FAR;
    bool hit = dot(ray, ray) > 0 && trace(solids + pair * SOLIDS, 0, camera.origin, ray, range) >= 0;
    ranges[i] = hit ? range : 0;
  }
}

// ---- Shading ----

// Textures are projected along the axis that a surface faces most, at `rest`.
struct Surface { V normal, rest, rest_normal; int slot; bool wearer; };

INLINE Surface on_solid(const Solid &solid, V point) {
  V p = moved(solid.unit_from_map, point);
  float most = fmaxf(fabsf(p.x), fmaxf(fabsf(p.y), fabsf(p.z)));
  V face = {float(fabsf(p.x) == most), float(fabsf(p.y) == most), float(fabsf(p.z) == most)};
  V normal = unit(turned_back(solid.unit_from_map, solid.is_ball ? p : p * face));
  return {normal, point, normal, (int)solid.slot, false};
}

INLINE Surface on_triangle(Triangle t, const Vertex *vertices, const Row *normals, const Row *p,
                           int pixel) {
  V w = weigh(p[t.corner[0]].v, p[t.corner[1]].v, p[t.corner[2]].v, pixel % SIZE, pixel / SIZE);
  float shares[] = {w.x, w.y, w.z};
  Surface s = {{}, {}, {}, t.slot, true};
  for (int k = 0; k < 3; k++) {
    float share = shares[k] / (w.x + w.y + w.z);
    s.normal = s.normal + share * normals[t.corner[k]].v;
    s.rest = s.rest + share * vertices[t.corner[k]].position;
    s.rest_normal = s.rest_normal + share * vertices[t.corner[k]].normal;
  }
  return s;
}

// Adds the patches and the folds that the mesh lacks.
INLINE void tailor(Surface &s, const Patch *patches, const Light &light) {
  if (s.slot == TOP || s.slot == BOTTOM) {
    float warp = sinf(dot(light.warp, s.rest));
    float wave = sinf(dot(light.fold, s.rest) + 3 * warp + 2 * sinf(40 * s.rest.z + 25 * s.rest.y));
    s.normal = s.normal + light.folds * wave * wave * wave * unit(light.fold);
  }
  for (int k = 0; k < PATCHES; k++) {
    Patch patch = patches[k];
    V left = {s.rest.x, patch.side == 0 ? fabsf(s.rest.y) : patch.side * s.rest.y, s.rest.z};
    V offset = (left - patch.centre.v) * patch.per_metre;
    if (patch.centre.w > 0 && dot(offset, offset) < 1) s.slot = patch.centre.w;
  }
}

// As `textures.Atlas.sample`, from 0 to 1.
INLINE V texel(const Bytes *atlas, int tile, float u, float v, float footprint) {
  int level = (int)clip(log2f(footprint * 1.2f * TILE), 0, LEVELS - 1), size = TILE >> level;
  int left = tile % PER_ROW * (ATLAS_WIDTH / PER_ROW) + 2 * (TILE - size + level);
  float x = left + (u - floorf(u)) * size + 0.5f;
  float y = tile / PER_ROW * (TILE + 2) + (v - floorf(v)) * size + 0.5f;
  return (1 / 255.f) * sample(atlas, ATLAS_WIDTH, ATLAS_HEIGHT, x, y).v;
}

INLINE V albedo(const Surface &s, const Material &m, const Material &stain, const Bytes *atlas,
                float stains, float metres_a_pixel) {
  V n = s.rest_normal * s.rest_normal;
  bool sideways = n.x > n.y && n.x > n.z, level = !sideways && n.z > n.y;
  float a = sideways ? s.rest.y : s.rest.x, b = level ? s.rest.y : s.rest.z;
  float footprint = metres_a_pixel * sqrtf(m.real * m.real + m.imaginary * m.imaginary);
  V texture = texel(atlas, m.tile, a * m.real - b * m.imaginary, a * m.imaginary + b * m.real,
                    footprint);
  float per_metre = s.wearer ? 7 : 0.7f;
  V blot = texel(atlas, stain.tile, per_metre * a, per_metre * b, per_metre * metres_a_pixel);
  return (1 + stains * (blot.y - 0.5f)) * (m.dark.v + m.span.v * texture);
}

// The share of the lamp that reaches a point, past the figures and the furniture.
INLINE float lit(V point, const Camera &lamp, const unsigned *nearest, const Solid *solids,
                 float softness, unsigned seed) {
  V to_lamp = lamp.origin + 0.1f * softness * scatter(seed) - point;
  float range = sqrtf(dot(to_lamp, to_lamp)), share = 0;
  if (trace(solids, 2, point, unit(to_lamp), range) >= 0) return 0.2f;
  V at = project(lamp, point).v;
  float start = 3.14f * scatter(seed).x;
  for (int k = 0; k < 8; k++) {
    float reach = (0.5f + 7 * softness) * sqrtf((k + 0.5f) / 8), turn = start + 2.4f * k;
    int x = floorf(at.x + reach * cosf(turn) + 0.5f), y = floorf(at.y + reach * sinf(turn) + 0.5f);
    bool outside = x < 0 || y < 0 || x >= SIZE || y >= SIZE;
    share += outside || range_of(nearest[y * SIZE + x]) > at.z - 0.02f - 0.012f * reach;
  }
  return share / 8;
}

// The share of the room's light that balls at the wearer's joints leave to a point.
INLINE float unshaded(V point, V normal, const Row *balls) {
  float covered = 0;
  for (int k = 0; k < JOINTS; k++) {
    V to = balls[k].v - point;
    covered += fmaxf(dot(normal, unit(to)), 0) * fminf(balls[k].w * balls[k].w / dot(to, to), 0.6f);
  }
  return 1 / (1 + covered);
}

// For each pair, camera and pixel: its colour, whether it shows the wearer, and its range.
KERNEL shade(int count, int pairs, const int *casts, const Vertex *vertices,
             const Triangle *triangles, const Row *normals, const Row *projected,
             const unsigned *nearest, const V *rays, const Camera *cameras, const Solid *solids,
             const Material *materials, const Patch *patches, const Light *lights, const Row *balls,
             const Bytes *atlas, Bytes *images, float *ranges) {
  FOR_EACH(i) {
    int pixel = i % PIXELS, side = i / PIXELS % 2, pair = i / PIXELS / 2;
    const Camera &camera = cameras[pair * CAMERAS + side];
    const Solid *room = solids + pair * SOLIDS;
    const Light &light = lights[pair];
    unsigned found = nearest[(pair * CAMERAS + side) * PIXELS + pixel];
    V ray = turned_back(camera.camera_from_map, rays[pixel]);
    bool in_lens = dot(ray, ray) > 0;
    float range = in_lens ? range_of(found) : FAR;
    int solid = in_lens && range > 0.2f ? trace(room, 0, camera.origin, ray, range) : -1;
    images[i] = {}, ranges[i] = 0;
    if (range < FAR) {
      V point = camera.origin + range * ray;
      Surface s;
      if (solid >= 0) {
        s = on_solid(room[solid], point);
      } else {
        int figure = found & OTHER ? 2 * pairs - 1 - pair : pair, cast = casts[figure];
        s = on_triangle(triangles[cast * TRIANGLES + found % OTHER], vertices + cast * VERTICES,
                        normals + figure * VERTICES,
                        projected + (figure * CAMERAS + side) * VERTICES, pixel);
        if (found & OTHER)
          s.wearer = false, s.slot = s.slot >= TOP && s.slot <= GEAR ? s.slot + PROP : OTHER_SKIN;
        else
          tailor(s, patches + pair * PATCHES, light);
      }
      V normal = (dot(s.normal, ray) > 0 ? -1 : 1) * unit(s.normal);
      const Material *own = materials + pair * SLOTS;
      float metres_a_pixel = range / FOCAL / sqrtf(fmaxf(-dot(normal, ray), 0.05f));
      V paint = albedo(s, own[s.slot], own[0], atlas, light.stains, metres_a_pixel);

      V to_lamp = unit(light.lamp - point);
      float direct = fmaxf(dot(normal, to_lamp), 0);
      if (direct > 0)
        direct *= lit(point + 0.004f * normal, cameras[pair * CAMERAS + LAMP],
                      nearest + (pair * CAMERAS + LAMP) * PIXELS, room, light.softness, i);
      float ambient = unshaded(point, normal, balls + pair * JOINTS) *
                      fmaxf(0.8f + dot(normal, light.brighter_side), 0.05f);
      float highlight = direct * powf(fmaxf(dot(normal, unit(to_lamp - ray)), 0.1f), 24);
      // Colours are in display space, where light acts through its square root.
      V power = direct * light.direct + ambient * light.ambient;
      V shown = paint * V{sqrtf(power.x), sqrtf(power.y), sqrtf(power.z)};
      shown = 255 * (shown + same(own[s.slot].gloss * highlight));
      images[i] = {level_of(shown.x), level_of(shown.y), level_of(shown.z), level_of(255 * s.wearer)};
      ranges[i] = range;
    }
  }
}

// ---- Cameras ----

INLINE V clamped(const Bytes *image, int x, int y) {
  return colour(image[(int)clip(y, 0, SIZE - 1) * SIZE + (int)clip(x, 0, SIZE - 1)]);
}

// For each view and pixel: what a real camera makes of it. Outside its lens the range becomes 0.
KERNEL develop(int count, const Sensor *sensors, const Bytes *images, Bytes *views, float *ranges) {
  FOR_EACH(i) {
    int x = i % SIZE, y = i % PIXELS / SIZE;
    const Sensor &s = sensors[i / PIXELS];
    const Bytes *image = images + i / PIXELS * PIXELS;
    V sharp = {}, soft = {}, streak = {};
    for (int k = 0; k < 9; k++) {
      V tap = clamped(image, x + k % 3 - 1, y + k / 3 - 1);
      sharp = sharp + (k % 3 == 1 ? 1 - 2 * s.blur : s.blur) *
                          (k / 3 == 1 ? 1 - 2 * s.blur : s.blur) * tap;
      soft = soft + (1 / 9.f) * tap;
    }
    if (s.streak_x != 0 || s.streak_y != 0) {
      for (float k = -1; k <= 1; k += 0.5f)
        streak = streak + clamped(image, x + roundf(k * s.streak_x), y + roundf(k * s.streak_y));
      sharp = (1 / 6.f) * (sharp + streak);
    }
    V mixed = sharp + s.chroma_blur * (soft - sharp);
    V chroma = mixed - same(dot(mixed, same(1 / 3.f)));
    V c = same(dot(sharp, same(1 / 3.f))) + s.saturation * chroma;

    float across = (x + 0.5f) * 2 / SIZE - 1 - s.centre_x;
    float down = (y + 0.5f) * 2 / SIZE - 1 - s.centre_y, square = across * across + down * down;
    float inside = clip((s.radius - sqrtf(square)) / s.rim + 0.5f, 0, 1);
    inside *= fabsf(across) < s.half_width && fabsf(down) < s.half_height;
    c = (inside * (1 - s.vignette * square) / 255) * c;
    c = {powf(fmaxf(c.x, 0), s.gamma), powf(fmaxf(c.y, 0), s.gamma), powf(fmaxf(c.z, 0), s.gamma)};
    V grain = scatter(i % PIXELS + (unsigned)s.seed * PIXELS);
    grain = same(grain.x + grain.y + grain.z) + s.saturation * grain;
    c = 255 * s.gain * c + same(s.black) + s.noise * grain;
    views[i] = {level_of(c.x), level_of(c.y), level_of(c.z), level_of(images[i].a * (inside >= 0.5f))};
    if (inside < 0.5f) ranges[i] = 0;
  }
}

// For each view and aimed pixel: as `aim.Aimed`, from the virtual view's pixel of each cell.
KERNEL magnify(int count, const float *cells, const Bytes *views, Bytes *aimed) {
  FOR_EACH(i) {
    int view = i / (AIMED * AIMED);
    float x = clip((i % AIMED + 0.5f) * GRID / AIMED - 0.5f, 0, GRID - 1.001f);
    float y = clip((i / AIMED % AIMED + 0.5f) * GRID / AIMED - 0.5f, 0, GRID - 1.001f);
    float column = 0, row = 0;
    for (int k = 0; k < 4; k++) {
      int across = (int)x + (k & 1), down = (int)y + (k >> 1);
      float share = (1 - fabsf(x - across)) * (1 - fabsf(y - down));
      const float *cell = cells + 2 * ((view * GRID + down) * GRID + across);
      column += share * cell[0], row += share * cell[1];
    }
    Row found = sample(views + view * PIXELS, SIZE, SIZE, column, row);
    aimed[i] = {level_of(found.v.x), level_of(found.v.y), level_of(found.v.z), level_of(found.w)};
  }
}
