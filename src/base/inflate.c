#include "base/inflate.h"

#include <stdbool.h>
#include <string.h>

enum { ZLIB_HEADER_BITS = 16, MAX_CODE_BITS = 15 };
enum { END_OF_BLOCK = 256, LONGEST_MATCH_SYMBOL = 285, LONGEST_MATCH = 258, SHORTEST_MATCH = 3 };
enum { LITERAL_SYMBOLS = 288, DISTANCE_SYMBOLS = 32, CODE_LENGTH_SYMBOLS = 19 };
enum { BTYPE_STORED, BTYPE_FIXED, BTYPE_DYNAMIC };
enum { REPEAT_PREVIOUS = 16, REPEAT_FEW_ZEROS, REPEAT_MANY_ZEROS };

typedef struct Stream {
    const uint8_t *input;
    size_t bit, bit_count;
    uint8_t *output;
    size_t size, capacity;
    bool has_stopped;
} Stream;

/* A canonical Huffman code: how many codes have each length, and their symbols in the order of the codes. */
typedef struct Code {
    int counts[MAX_CODE_BITS + 1];
    int symbols[LITERAL_SYMBOLS];
} Code;

static int read_bits(Stream *stream, int count) {
    int value = 0;
    stream->has_stopped |= stream->bit + (size_t)count > stream->bit_count;
    for (int i = 0; i < count && !stream->has_stopped; i++, stream->bit++)
        value |= (stream->input[stream->bit / 8] >> stream->bit % 8 & 1) << i;
    return value;
}

static void write_byte(Stream *stream, int byte) {
    stream->has_stopped |= stream->size == stream->capacity;
    if (!stream->has_stopped)
        stream->output[stream->size++] = (uint8_t)byte;
}

static void build_code(Code *code, const uint8_t *lengths, int count) {
    int next[MAX_CODE_BITS + 1] = {0};
    *code = (Code){0};
    for (int symbol = 0; symbol < count; symbol++)
        code->counts[lengths[symbol]]++;
    for (int length = 1; length < MAX_CODE_BITS; length++)
        next[length + 1] = next[length] + code->counts[length];
    for (int symbol = 0; symbol < count; symbol++)
        if (lengths[symbol])
            code->symbols[next[lengths[symbol]]++] = symbol;
}

static int read_symbol(Stream *stream, const Code *code) {
    for (int length = 1, rank = 0, shorter = 0; length <= MAX_CODE_BITS; length++) {
        rank = 2 * rank + read_bits(stream, 1);
        if (rank < code->counts[length])
            return code->symbols[shorter + rank];
        rank -= code->counts[length];
        shorter += code->counts[length];
    }
    stream->has_stopped = true;
    return 0;
}

/* Lengths and distances come in groups of `per_group` symbols, and each group has one more extra bit. */
static int read_amount(Stream *stream, int symbol, int per_group) {
    int extra_bits = symbol / per_group - 1;
    if (extra_bits <= 0)
        return symbol;
    return ((per_group + symbol % per_group) << extra_bits) + read_bits(stream, extra_bits);
}

static void read_symbols(Stream *stream, const uint8_t *lengths, int literal_count, int distance_count) {
    Code literals, distances;
    build_code(&literals, lengths, literal_count);
    build_code(&distances, lengths + literal_count, distance_count);
    for (int symbol; !stream->has_stopped && (symbol = read_symbol(stream, &literals)) != END_OF_BLOCK;) {
        if (symbol < END_OF_BLOCK) {
            write_byte(stream, symbol);
            continue;
        }
        int length = symbol == LONGEST_MATCH_SYMBOL
                         ? LONGEST_MATCH
                         : SHORTEST_MATCH + read_amount(stream, symbol - END_OF_BLOCK - 1, 4);
        size_t distance = 1 + (size_t)read_amount(stream, read_symbol(stream, &distances), 2);
        stream->has_stopped |= distance > stream->size;
        for (int i = 0; i < length && !stream->has_stopped; i++)
            write_byte(stream, stream->output[stream->size - distance]);
    }
}

static void read_stored_block(Stream *stream) {
    stream->bit = (stream->bit + 7) / 8 * 8;
    int length = read_bits(stream, 16);
    read_bits(stream, 16); /* NLEN */
    for (int i = 0; i < length && !stream->has_stopped; i++)
        write_byte(stream, read_bits(stream, 8));
}

static void read_fixed_block(Stream *stream) {
    enum { FIRST_OF_9_BITS = 144, FIRST_OF_7_BITS = 256, END_OF_7_BITS = 280, DISTANCE_BITS = 5 };
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
    memset(lengths, 8, LITERAL_SYMBOLS);
    memset(lengths + FIRST_OF_9_BITS, 9, FIRST_OF_7_BITS - FIRST_OF_9_BITS);
    memset(lengths + FIRST_OF_7_BITS, 7, END_OF_7_BITS - FIRST_OF_7_BITS);
    memset(lengths + LITERAL_SYMBOLS, DISTANCE_BITS, DISTANCE_SYMBOLS);
    read_symbols(stream, lengths, LITERAL_SYMBOLS, DISTANCE_SYMBOLS);
}

static void read_dynamic_block(Stream *stream) {
    static const uint8_t order[CODE_LENGTH_SYMBOLS] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                                       11, 4,  12, 3, 13, 2, 14, 1, 15};
    int hlit = 257 + read_bits(stream, 5), hdist = 1 + read_bits(stream, 5), hclen = 4 + read_bits(stream, 4);
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (int i = 0; i < hclen && i < CODE_LENGTH_SYMBOLS; i++)
        lengths[order[i]] = (uint8_t)read_bits(stream, 3);
    Code code;
    build_code(&code, lengths, CODE_LENGTH_SYMBOLS);
    for (int count = 0; count < hlit + hdist && !stream->has_stopped;) {
        int symbol = read_symbol(stream, &code), length = 0, repeats = 1;
        if (symbol == REPEAT_PREVIOUS) {
            length = count > 0 ? lengths[count - 1] : 0;
            repeats = 3 + read_bits(stream, 2);
        } else if (symbol == REPEAT_FEW_ZEROS) {
            repeats = 3 + read_bits(stream, 3);
        } else if (symbol == REPEAT_MANY_ZEROS) {
            repeats = 11 + read_bits(stream, 7);
        } else {
            length = symbol;
        }
        for (; repeats > 0 && count < hlit + hdist; repeats--)
            lengths[count++] = (uint8_t)length;
    }
    read_symbols(stream, lengths, hlit, hdist);
}

size_t vt_inflate(uint8_t *output, size_t capacity, const uint8_t *input, size_t input_size) {
    Stream stream = {
        .input = input, .bit = ZLIB_HEADER_BITS, .bit_count = 8 * input_size, .capacity = capacity};
    stream.output = output;
    for (bool bfinal = false; !bfinal && !stream.has_stopped;) {
        bfinal = read_bits(&stream, 1);
        switch (read_bits(&stream, 2)) {
        case BTYPE_STORED: read_stored_block(&stream); break;
        case BTYPE_FIXED: read_fixed_block(&stream); break;
        case BTYPE_DYNAMIC: read_dynamic_block(&stream); break;
        default: stream.has_stopped = true;
        }
    }
    return stream.size;
}
