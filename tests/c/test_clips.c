/* Opens and reads every odd, damaged and special clip through random access, on one thread and on several.
 * Random reads must agree with a sequential one. Under the sanitizers, this also finds leaks on the paths
 * that only such files take. */
#include <glob.h>
#include <math.h>

#include "access/index/saved.h"
#include "frames.h"

enum { RANDOM_READS = 4 };

/* Returns the index after saving and loading it. */
static VtIndex *reloaded(const VtIndex *index) {
    uint8_t *bytes;
    size_t size;
    CHECK_OK(vt_index_save(index, &bytes, &size, &error));
    VtIndex *loaded;
    CHECK_OK(vt_index_load(&loaded, bytes, size, &error));
    free(bytes);
    return loaded;
}

static void put(FILE *file, const void *data, size_t size) {
    CHECK(size == 0 || fwrite(data, size, 1, file) == 1);
}

/* Returns the index as format 1 would have saved it, with a shorter header and no time shifts. */
static VtIndex *in_format_1(const VtIndex *index) {
    CHECK_OK(vt_index_verify(index, &error)); /* This fills in its lists. */
    const VtIndexHeader *header = &index->header;
    size_t frames = (size_t)header->frame_count, size;
    char *bytes;
    FILE *file = open_memstream(&bytes, &size);
    CHECK(file);
    put(file, "VTIX\1\0\0\0", 8);
    put(file, header, offsetof(VtIndexHeader, start_seconds));
    put(file, index->packets, (size_t)header->packet_count * sizeof(VtPacket));
    put(file, index->frames, frames * sizeof(VtFrame));
    put(file, index->pts_seconds, frames * sizeof(double));
    put(file, index->duration_seconds, frames * sizeof(double));
    put(file, index->keyframes, (size_t)header->keyframe_count * sizeof(VtKeyframe));
    put(file, index->side_data, (size_t)header->side_data_count * sizeof(VtSideData));
    put(file, index->side_data_bytes, (size_t)header->side_data_size);
    CHECK(fflush(file) == 0);
    uint64_t checksum = vt_hash(0, bytes, size);
    put(file, &checksum, sizeof checksum);
    CHECK(fclose(file) == 0);
    VtIndex *loaded;
    CHECK_OK(vt_index_load(&loaded, (const uint8_t *)bytes, size, &error));
    free(bytes);
    return loaded;
}

/* Upgrading must not make the shifts unknown for a file whose times were never reset. */
static void check_upgrade(const char *path, const VtIndex *fresh) {
    VtDecoderOptions options = vt_decoder_defaults();
    options.index = in_format_1(fresh);
    VtDecoder *decoder;
    CHECK_OK(open_path(&decoder, path, &options, &error));
    CHECK(fresh->time_shift_count > 0 || vt_decoder_index(decoder)->time_shift_count == 0);
    vt_decoder_free(decoder);
    vt_index_release(options.index);
}

/* Returns false for a file that is refused when it is opened. */
static bool check_clip(const char *path) {
    VtDecoderOptions options = vt_decoder_defaults();
    options.threads = 1;
    VtDecoder *decoder;
    VtError failure;
    if (open_path(&decoder, path, &options, &failure) != VT_OK) {
        CHECK((failure.status == VT_ERROR_OPEN || failure.status == VT_ERROR_NO_VIDEO) &&
              (strstr(path, "/damaged/") || strstr(path, ".md")));
        return false;
    }
    uint64_t *expected = read_sequentially(decoder);
    for (int32_t frame = 0; frame < vt_index_frame_count(vt_decoder_index(decoder)); frame++)
        CHECK(expected[frame] || strstr(path, "/damaged/"));
    check_upgrade(path, vt_decoder_index(decoder));
    options.index = reloaded(vt_decoder_index(decoder));
    options.on_error = VT_ON_ERROR_NEAREST;
    vt_decoder_free(decoder);
    for (options.threads = 1; options.threads <= 4; options.threads += 3) {
        CHECK_OK(open_path(&decoder, path, &options, &error));
        for (int i = 0; i < RANDOM_READS; i++)
            CHECK_OK(check_random_read(decoder, expected, NULL, &error));
        vt_decoder_free(decoder);
    }
    vt_index_release(options.index);
    free(expected);
    return true;
}

/* Fills `data` with a whole file, and returns its size. */
static size_t read_file(const char *path, uint8_t *data, size_t capacity) {
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t size = fread(data, 1, capacity, file);
    CHECK(size > 0 && size < capacity && fclose(file) == 0);
    return size;
}

/* Three copies of a two-second recording are joined, so the timestamps are reset twice. */
static void check_time_shifts(void) {
    enum { COPIES = 3, FRAMES = 60, SECONDS = 2 };
    static uint8_t joined[1 << 20];
    size_t size = 0;
    for (int i = 0; i < COPIES; i++)
        size += read_file("tests/clips/odd/plain.ts", joined + size, sizeof joined - size);
    VtSource *source;
    VtDecoder *decoder;
    VtDecoderOptions options = vt_decoder_defaults();
    CHECK_OK(vt_source_from_memory(&source, joined, (int64_t)size, &error));
    CHECK_OK(vt_decoder_open(&decoder, source, &options, NULL, &error));
    VtIndex *index = reloaded(vt_decoder_index(decoder));
    const double *pts = vt_index_container_times(index).pts_seconds;
    CHECK(vt_index_frame_count(index) == COPIES * FRAMES);
    for (int32_t frame = 0; frame < COPIES * FRAMES; frame++) {
        int copy = frame / FRAMES;
        double shift = vt_index_time_shift_seconds(index, frame);
        CHECK(fabs(shift - copy * SECONDS) < 1e-9 && fabs(pts[frame] - shift - pts[frame % FRAMES]) < 1e-9);
    }
    options.index = in_format_1(index);
    vt_index_release(index);
    vt_decoder_free(decoder);

    /* Format 1 must not claim that nothing was shifted, even after it is upgraded and saved again. */
    CHECK_OK(vt_source_from_memory(&source, joined, (int64_t)size, &error));
    CHECK_OK(vt_decoder_open(&decoder, source, &options, NULL, &error));
    index = reloaded(vt_decoder_index(decoder));
    CHECK(isnan(vt_index_time_shift_seconds(index, FRAMES)));
    vt_index_release(index);
    vt_index_release(options.index);
    vt_decoder_free(decoder);
}

int main(void) {
    glob_t paths;
    CHECK(glob("tests/clips/{odd,cases,damaged}/*", GLOB_BRACE, NULL, &paths) == 0);
    size_t opened = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        begin_case((int)i);
        opened += check_clip(paths.gl_pathv[i]);
    }
    check_time_shifts();

    printf("clips: %zu of %zu files open, and read the same in any order\n", opened, paths.gl_pathc);
    globfree(&paths);
    return 0;
}
