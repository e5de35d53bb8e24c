#include "core/onnx/operators.hpp"

#include <array>

namespace tjit::onnx {
namespace {

constexpr std::string_view kReduction = "axes=None, keepdims=1, noop_with_empty_axes=0";
constexpr std::string_view kPosition = "axis=0, keepdims=1, select_last_index=0";
constexpr std::string_view kWindow =
    "strides=1, dilations=1, pads=None, auto_pad='NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER'";
constexpr std::string_view kRecurrence =
    "hidden_size=None, direction='forward' | 'reverse' | 'bidirectional', layout=0, activations=None, clip=None";
constexpr std::string_view kCosineWindow = "periodic=1, output_datatype=1";
constexpr std::string_view kLoss = "ignore_index=None, reduction='mean' | 'sum' | 'none'";
constexpr std::string_view kScatter = "reduction='none' | 'add' | 'mul' | 'max' | 'min'";
constexpr std::string_view kNormal = "dtype=None, mean=0.0, scale=1.0, seed=0";
constexpr std::string_view kUniform = "dtype=None, low=0.0, high=1.0, seed=0";

constexpr auto kOperators = std::to_array<Operator>({
    // Arithmetic
    {"Abs(X)", "abs(X)"},
    {"Add(a, b)", "a + b"},
    {"Ceil(X)", "ceil(X)"},
    {"Clip(X, min=None, max=None)", "X if min is None and max is None else clip(X, one(min), one(max))"},
    {"Div(a, b)", "a / b if is_float(a) else quotient(a, b)"},
    {"Floor(X)", "floor(X)"},
    {"Max(X, *Rest)", "combined(maximum)"},
    {"Mean(X, *Rest)", "combined(add) / (1 + len(Rest))"},
    {"Min(X, *Rest)", "combined(minimum)"},
    {"Mod(a, b, fmod=0)", "fmod(a, b) if fmod else a % b"},
    {"Mul(a, b)", "a * b"},
    {"Neg(X)", "-X"},
    {"Pow(a, b)", "a ** b if is_float(a) and is_known(b) else power_in(a.dtype, a, b)"},
    {"Reciprocal(X)", "1 / X"},
    {"Round(X)", "round(X)"},
    {"Sign(X)", "sign(X)"},
    {"Sub(a, b)", "a - b"},
    {"Sum(X, *Rest)", "combined(add)"},

    // Functions
    {"Acos(X)", "arccos(X)"},
    {"Acosh(X)", "arccosh(X)"},
    {"Asin(X)", "arcsin(X)"},
    {"Asinh(X)", "arcsinh(X)"},
    {"Atan(X)", "arctan(X)"},
    {"Atanh(X)", "arctanh(X)"},
    {"Cos(X)", "cos(X)"},
    {"Cosh(X)", "cosh(X)"},
    {"Erf(X)", "kept(erf(X), X)"},
    {"Exp(X)", "exp(X)"},
    {"Log(X)", "log(X)"},
    {"Sin(X)", "sin(X)"},
    {"Sinh(X)", "sinh(X)"},
    {"Sqrt(X)", "sqrt(X)"},
    {"Tan(X)", "tan(X)"},
    {"Tanh(X)", "tanh(X)"},

    // Logic and bits
    {"And(a, b)", "a & b"},
    {"BitShift(a, b, direction='LEFT' | 'RIGHT')", "a << b if direction == 'LEFT' else a >> b"},
    {"BitwiseAnd(a, b)", "a & b"},
    {"BitwiseNot(X)", "~X"},
    {"BitwiseOr(a, b)", "a | b"},
    {"BitwiseXor(a, b)", "a ^ b"},
    {"Equal(a, b)", "a == b", "bool"},
    {"Greater(a, b)", "a > b", "bool"},
    {"GreaterOrEqual(a, b)", "a >= b", "bool"},
    {"IsInf(X, detect_negative=1, detect_positive=1)",
     "(isinf(X) if detect_negative else X == inf) if detect_positive else X == -inf if detect_negative else "
     "zeros(X.shape, bool)",
     "bool"},
    {"IsNaN(X)", "isnan(X)", "bool"},
    {"Less(a, b)", "a < b", "bool"},
    {"LessOrEqual(a, b)", "a <= b", "bool"},
    {"Not(X)", "~X"},
    {"Or(a, b)", "a | b"},
    {"Where(Condition, a, b)", "where(Condition, a, b)", "a.dtype"},
    {"Xor(a, b)", "a ^ b"},

    // Types and creation
    {"Bernoulli(X, dtype=None, seed=0)", "astype(uniform(X.shape, random_seed()) < X, chosen_dtype(dtype, X.dtype))",
     "chosen_dtype(dtype, X.dtype)"},
    {"BitCast(X, to)", "bitcast(X, dtype_numbered(to))", "dtype_numbered(to)"},
    {"Cast(X, to, saturate=1, round_mode='up')", "typed(X, X, dtype_numbered(to))", "dtype_numbered(to)"},
    {"CastLike(X, Like, saturate=1, round_mode='up')", "typed(X, X, Like.dtype)", "Like.dtype"},
    {"ConstantOfShape(shape, value=None)", "zeros(shape) if value is None else full(shape, one(value), value.dtype)",
     "f32 if value is None else value.dtype"},
    {"Dropout(X, ratio=0.5, training_mode=False, seed=0)",
     "refuse('is in training mode') if training_mode and ratio else (X, ones(X.shape, bool if opset >= 10 else "
     "X.dtype))",
     "(X.dtype, None)"},
    {"EyeLike(X, dtype=None, k=0)", "eye(X.shape[0], X.shape[1], k=k, dtype=chosen_dtype(dtype, X.dtype))",
     "chosen_dtype(dtype, X.dtype)"},
    {"Identity(X)", "X"},
    {"OneHot(Indices, depth, Values, axis=-1)", "one_hot_of(Indices, int(one(depth)), Values, axis, opset >= 11)",
     "Values.dtype"},
    {"RandomNormal(shape)", "normal_values(shape, chosen_dtype(dtype, f32))", "chosen_dtype(dtype, f32)", kNormal},
    {"RandomNormalLike(X)", "normal_values(X.shape, chosen_dtype(dtype, X.dtype))", "chosen_dtype(dtype, X.dtype)",
     kNormal},
    {"RandomUniform(shape)", "uniform_values(shape, chosen_dtype(dtype, f32))", "chosen_dtype(dtype, f32)", kUniform},
    {"RandomUniformLike(X)", "uniform_values(X.shape, chosen_dtype(dtype, X.dtype))", "chosen_dtype(dtype, X.dtype)",
     kUniform},
    {"Range(start, limit, delta, stash_type=1)", "arange(exact(start), exact(limit), exact(delta), dtype=start.dtype)"},

    // Shapes
    {"CenterCropPad(X, shape, axes=None)", "centre_crop_pad(X, shape, axes=axes)"},
    {"Concat(*Inputs, axis=0)", "concatenate(Inputs, axis=axis)"},
    {"DepthToSpace(X, blocksize, mode='DCR' | 'CRD')", "depth_to_space(X, blocksize, mode=mode)"},
    {"Expand(X, shape)", "broadcast_to(X, broadcast_shapes(X.shape, shape))"},
    {"Flatten(X, axis=1)", "as_matrix(X, axis)"},
    {"Pad(X, pads, value=0, axes=None, mode='constant' | 'reflect' | 'edge' | 'wrap')",
     "pad(X, pairs(pads), mode=mode, constant_values=one(value)) if is_listed(pads) and is_natural(pads) and axes is "
     "None "
     "else pad_or_crop(X, pads, value=one(value), axes=axes, mode=mode)"},
    {"Reshape(X, shape, allowzero=0)",
     "reshape(X, shape) if allowzero else reshape(X, without_zeros(X, shape)) if is_listed(shape) else "
     "reshape_copying_zeros(X, shape)"},
    {"Shape(X, start=0, end=None)", "X.shape[start:end]", "i64"},
    {"Size(X)", "X.size", "i64"},
    {"Slice(X, starts, ends, axes=None, steps=None)",
     "slice_axes(X, starts, ends, axes=axes, steps=steps) if slices(starts, ends, axes, steps) is None else "
     "X[slices(starts, ends, axes, steps)]"},
    {"SpaceToDepth(X, blocksize)", "space_to_depth(X, blocksize)"},
    {"Split(X, split=None, axis=0, num_outputs=None)",
     "split_evenly(X, outputs, axis) if split is None else split_into(X, split, axis)", "(X.dtype,) * outputs"},
    {"Squeeze(X, axes=None)", "squeeze(X, axis=one(axes))"},
    {"Tile(X, repeats)", "tile(X, repeats)"},
    {"Transpose(X, perm=None)", "X.T if perm is None else transpose(X, perm)"},
    {"Trilu(X, k=0, upper=1)", "triu(X, k=one(k)) if upper else tril(X, k=one(k))"},
    {"Unsqueeze(X, axes)", "expand_dims(X, one(axes))"},

    // Indexing
    {"Compress(X, Condition, axis=None)", "take(X, true_positions(Condition), axis=axis)"},
    {"Gather(X, indices, axis=0)", "take(X, indices, axis=axis)"},
    {"GatherElements(X, Indices, axis=0)", "gather_elements(X, Indices, axis)"},
    {"GatherND(X, Indices, batch_dims=0)", "gather_nd(X, Indices, batch_axes=batch_dims)"},
    {"NonZero(X)", "nonzero_coordinates(X)", "i64"},
    {"ReverseSequence(X, Lengths, batch_axis=1, time_axis=0)", "reverse_sequences(X, Lengths, batch_axis, time_axis)"},
    {"Scatter(X, Indices, Updates, axis=0)", "scatter_to(X, gather_elements(positions_in(X), Indices, axis), Updates)"},
    {"ScatterElements(X, Indices, Updates, axis=0)",
     "scatter_to(X, gather_elements(positions_in(X), Indices, axis), Updates, reduction=reduction)",
     {},
     kScatter},
    {"ScatterND(X, Indices, Updates)",
     "scatter(X, unstack(Indices, axis=-1), Updates) if reduction == 'none' else "
     "scatter_to(X, gather_nd(positions_in(X), Indices), Updates, reduction=reduction)",
     {},
     kScatter},
    {"TensorScatter(Cache, Update, Starts=None, axis=-2, mode='linear' | 'circular')",
     "update_cache(Cache, Update, Starts, axis, mode == 'circular')"},
    {"TopK(X, k, axis=-1, largest=1, sorted=1)", "topk(X, one(k), axis=axis, largest=largest != 0)", "(X.dtype, i64)"},

    // Sequences are tuples, and an optional is a tensor that is there or an input that is left out.
    {"ConcatFromSequence(Items, axis, new_axis=0)",
     "stack(Items, axis=axis) if new_axis else concatenate(Items, axis=axis)", "None"},
    {"OptionalGetElement(X)", "X"},
    {"OptionalHasElement(X=None)", "array(X is not None)", "bool"},
    {"SequenceAt(Items, position)", "Items[one(position)]", "None"},
    {"SequenceConstruct(*Inputs)", "Inputs", "None"},
    {"SequenceEmpty(dtype=None)", "()", "None"},
    {"SequenceErase(Items, position=-1)", "Items[:one(position)] + Items[one(position):][1:]", "None"},
    {"SequenceInsert(Items, X, position=None)",
     "Items + (X,) if position is None else Items[:one(position)] + (X,) + Items[one(position):]", "None"},
    {"SequenceLength(Items)", "i64(len(Items))", "i64"},
    {"SplitToSequence(X, split=None, axis=0, keepdims=1)",
     "unstack(X, axis=axis) if split is None and not keepdims else split_by(X, 1 if split is None else split, axis)",
     "None"},

    // Reductions
    {"ArgMax(X)", "position(argmax)", "i64", kPosition},
    {"ArgMin(X)", "position(argmin)", "i64", kPosition},
    {"CumProd(X, axis, exclusive=0, reverse=0)", "running(cumprod, 1, X, int(one(axis)), exclusive, reverse)"},
    {"CumSum(X, axis, exclusive=0, reverse=0)",
     "running(cumsum, 0, X, int(one(axis)), exclusive, reverse) if exclusive or reverse else "
     "kept(cumsum(X, axis=one(axis)), X)"},
    {"ReduceL1(X)", "kept(reduced(sum, abs(X)), X)", {}, kReduction},
    {"ReduceL2(X)", "kept(sqrt(reduced(sum, X * X)), X)", {}, kReduction},
    {"ReduceLogSum(X)", "kept(log(reduced(sum, X)), X)", {}, kReduction},
    {"ReduceLogSumExp(X)", "kept(reduced(logsumexp, X), X)", {}, kReduction},
    {"ReduceMax(X)", "reduced(max, X)", {}, kReduction},
    {"ReduceMean(X)", "reduced(mean, X) if is_float(X) else reduced(mean_in_own_dtype, X)", {}, kReduction},
    {"ReduceMin(X)", "reduced(min, X)", {}, kReduction},
    {"ReduceProd(X)", "kept(reduced(prod, X), X)", {}, kReduction},
    {"ReduceSum(X)", "kept(reduced(sum, X), X)", {}, kReduction},
    {"ReduceSumSquare(X)", "kept(reduced(sum, X * X), X)", {}, kReduction},

    // Products
    {"Einsum(*Inputs, equation=None)", "einsum(equation, *Inputs)"},
    {"Gemm(A, B, C=None, alpha=1.0, beta=1.0, transA=0, transB=0)",
     "kept(plus(scaled(alpha, (A.T if transA else A) @ (B.T if transB else B)), None if C is None or beta == 0 else "
     "scaled(beta, C)), A)"},
    {"MatMul(A, B)", "A @ B"},

    // Activations
    {"Celu(X, alpha=1.0)", "where(X > 0, X, scaled(alpha, expm1(X / alpha)))"},
    {"Elu(X, alpha=1.0)", "elu(X, alpha=alpha)"},
    {"Gelu(X, approximate='none' | 'tanh')", "gelu(X, approximate=approximate)"},
    {"HardSigmoid(X, alpha=0.2, beta=0.5)", "clip(alpha * X + beta, 0, 1)"},
    {"HardSwish(X)", "X * clip(X / 6 + 0.5, 0, 1)"},
    {"Hardmax(X, axis=None)",
     "hardmax(X, softmax_axes()) if opset >= 13 else reshape(hardmax(as_matrix(X, 1 if axis is None else axis), 1), "
     "X.shape)"},
    {"LeakyRelu(X, alpha=0.01)", "leaky_relu(X, alpha)"},
    {"LogSoftmax(X, axis=None)", "log_softmax(X, axis=softmax_axes())"},
    {"Mish(X)", "X * tanh(softplus(X))"},
    {"PRelu(X, Slope)", "where(X < 0, Slope * X, X)"},
    {"Relu(X)", "relu(X)"},
    {"Selu(X, alpha=1.6732632, gamma=1.050701)", "gamma * elu(X, alpha=alpha)"},
    {"Shrink(X, bias=0.0, lambd=0.5)", "kept(where(X < -lambd, X + bias, where(X > lambd, X - bias, 0)), X)"},
    {"Sigmoid(X)", "sigmoid(X)"},
    {"Softmax(X, axis=None)", "softmax(X, axis=softmax_axes())"},
    {"Softplus(X)", "softplus(X)"},
    {"Softsign(X)", "X / (1 + abs(X))"},
    {"Swish(X, alpha=1.0)", "X * sigmoid(scaled(alpha, X))"},
    {"ThresholdedRelu(X, alpha=1.0)", "where(X > alpha, X, 0)"},

    // Normalisation and losses
    {"BatchNormalization(X, Scale, Bias, Mean, Var, epsilon=1e-5, momentum=0.9, spatial=1, training_mode=0)",
     "batch_norm_training(X, Scale, Bias, Mean, Var, epsilon, momentum) if training_mode else "
     "batch_norm(X, Scale, Bias, Mean, Var, eps=epsilon)",
     "(X.dtype, Mean.dtype, Var.dtype) if training_mode else X.dtype"},
    {"GroupNormalization(X, Scale, Bias, num_groups, epsilon=1e-5, stash_type=1)",
     "group_norm(X, num_groups, Scale, Bias, eps=epsilon)"},
    {"InstanceNormalization(X, Scale, Bias, epsilon=1e-5)", "group_norm(X, X.shape[1], Scale, Bias, eps=epsilon)"},
    {"LRN(X, size, alpha=0.0001, beta=0.75, bias=1.0)", "X / (bias + alpha * channel_means(X * X, size)) ** beta"},
    {"LayerNormalization(X, Scale, Bias=None, axis=-1, epsilon=1e-5, stash_type=1)",
     "(layer_norm(X, Scale, Bias, eps=epsilon) if axis == -1 else norm_from(layer_norm, X, axis, epsilon, Scale, "
     "Bias), "
     "mean(astype(X, dtype_numbered(stash_type)), axis=axes_from(axis), keepdims=True), "
     "rsqrt(var(astype(X, dtype_numbered(stash_type)), axis=axes_from(axis), keepdims=True) + epsilon))",
     "(X.dtype, None, None)"},
    {"LpNormalization(X, axis=-1, p=2 | 1)",
     "divided_by_norm(X, sum(abs(X), axis=axis, keepdims=True) if p == 1 else sqrt(sum(X * X, axis=axis, "
     "keepdims=True)))"},
    {"MeanVarianceNormalization(X, axes=(0, 2, 3))",
     "(X - mean(X, axis=axes, keepdims=True)) / (std(X, axis=axes, keepdims=True) + 1e-9)"},
    {"NegativeLogLikelihoodLoss(X, Labels, Weights=None)",
     "nll_loss(X, Labels, Weights, ignore_index, reduction)",
     {},
     kLoss},
    {"RMSNormalization(X, Scale, axis=-1, epsilon=1e-5, stash_type=1)",
     "typed(rms_norm(X, Scale, eps=epsilon) if axis == -1 else norm_from(rms_norm, X, axis, epsilon, Scale), X, "
     "Scale.dtype)",
     "Scale.dtype"},
    {"SoftmaxCrossEntropyLoss(X, Labels, Weights=None)",
     "(nll_loss(log_softmax(X, axis=1), Labels, Weights, ignore_index, reduction), log_softmax(X, axis=1))",
     "(X.dtype, X.dtype)", kLoss},

    // Windows and images
    {"AffineGrid(Theta, size, align_corners=0)", "affine_grid(Theta, tolist(size)[2:], align_corners)"},
    {"AveragePool(X, kernel_shape, ceil_mode=0, count_include_pad=0)",
     "averaged(X, count_include_pad != 0)",
     {},
     kWindow},
    {"Col2Im(X, image_shape, block_shape, strides=1, dilations=1, pads=None)",
     "columns_to_image(X, tolist(image_shape), tolist(block_shape), strides, dilations, pads)"},
    {"Conv(X, W, B=None, group=1, kernel_shape=None)", "convolved(X, W, B)", {}, kWindow},
    {"ConvTranspose(X, W, B=None, group=1, kernel_shape=None, output_padding=0, output_shape=None)",
     "conv_transpose(X, W, bias=B, stride=brief(strides), padding=window_padding(None), dilation=brief(dilations), "
     "groups=group, output_padding=brief(output_padding)) if output_shape is None and "
     "(auto_pad == 'NOTSET' or auto_pad == 'VALID') else "
     "conv_transpose_to(X, W, B, output_shape, strides, dilations, group, output_padding, auto_pad == 'SAME_UPPER')",
     {},
     kWindow},
    {"GlobalAveragePool(X)", "mean(X, axis=spatial_axes(), keepdims=True)"},
    {"GlobalLpPool(X, p=2)", "sum(abs(X) ** p, axis=spatial_axes(), keepdims=True) ** (1 / p)"},
    {"GlobalMaxPool(X)", "max(X, axis=spatial_axes(), keepdims=True)"},
    {"GridSample(X, Grid, align_corners=0, mode='linear' | 'bilinear' | 'nearest' | 'cubic' | 'bicubic', "
     "padding_mode='zeros' | 'border' | 'reflection')",
     "grid_sample(X, Grid, 'cubic' if mode == 'bicubic' else mode, padding_mode, align_corners)"},
    {"LpPool(X, kernel_shape, p=2, ceil_mode=0 | 0)",
     "(averaged(abs(X) ** p, True) * int(prod(kernel_shape))) ** (1 / p)",
     {},
     kWindow},
    {"MaxPool(X, kernel_shape, ceil_mode=0, storage_order=0)",
     "(peaks(), peak_positions(X, peaks(), kernel_shape, strides, dilations, pads, auto_pad, storage_order))",
     "(X.dtype, i64)", kWindow},
    {"MaxUnpool(X, Positions, output_shape=None, kernel_shape=None, strides=1, pads=None)",
     "max_unpool(X, Positions, kernel_shape, strides, pads, output_shape)"},
    {"Resize(X, scales, mode='nearest' | 'linear')",
     "resample(X, scales=scales, mode=mode, transform='asymmetric', rounding='old')"},
    {"Resize(X, roi=None, scales=None, sizes=None, axes=None, antialias=0, cubic_coeff_a=-0.75, exclude_outside=0, "
     "extrapolation_value=0.0, mode='nearest' | 'linear' | 'cubic', "
     "keep_aspect_ratio_policy='stretch' | 'not_larger' | 'not_smaller', "
     "nearest_mode='round_prefer_floor' | 'round_prefer_ceil' | 'floor' | 'ceil', "
     "coordinate_transformation_mode='half_pixel' | 'half_pixel_symmetric' | 'pytorch_half_pixel' | 'align_corners' | "
     "'asymmetric' | 'tf_half_pixel_for_nn' | 'tf_crop_and_resize')",
     "resample(X, scales=scales, sizes=sizes, axes=axes, mode=mode, transform=coordinate_transformation_mode, "
     "rounding=nearest_mode, policy=keep_aspect_ratio_policy, antialias=antialias, a=cubic_coeff_a, "
     "exclude_outside=exclude_outside, outside=extrapolation_value, "
     "roi=roi if coordinate_transformation_mode == 'tf_crop_and_resize' else None)",
     {},
     {},
     11},
    {"Upsample(X, scales, mode='nearest' | 'linear')",
     "resample(X, scales=scales, mode=mode, transform='asymmetric', rounding='old')"},

    // Attention and recurrence
    {"Attention(Q, K, V, Mask=None, PastK=None, PastV=None, Lengths=None, is_causal=0, q_num_heads=None, "
     "kv_num_heads=None, scale=None, softcap=0.0, softmax_precision=None, qk_matmul_output_mode=0 | 1 | 2 | 3)",
     "multi_head_attention(Q, K, V, mask=Mask, past_k=PastK, past_v=PastV, lengths=Lengths, causal=is_causal != 0, "
     "heads=q_num_heads, key_heads=kv_num_heads, scale=scale, softcap=softcap, shown=qk_matmul_output_mode)",
     "(Q.dtype, K.dtype, V.dtype, Q.dtype)"},
    {"CausalConvWithState(X, W, B=None, Past=None, activation='none' | 'silu' | 'swish')",
     "causal_conv(X, W, B, Past, activation != 'none')", "(X.dtype, X.dtype)"},
    {"GRU(X, W, R, B=None, Lengths=None, H=None, linear_before_reset=0)",
     "recurrence(gru_cell, (H,), linear_before_reset, ('Sigmoid', 'Tanh') * 2)", "(X.dtype,) * 2", kRecurrence},
    {"LSTM(X, W, R, B=None, Lengths=None, H=None, C=None, P=None, input_forget=0 | 0)",
     "recurrence(lstm_cell, (H, C), P, ('Sigmoid', 'Tanh', 'Tanh') * 2)", "(X.dtype,) * 3", kRecurrence},
    {"LinearAttention(Q, K, V, Past=None, Decay=None, Beta=None, q_num_heads=None, kv_num_heads=None, scale=0.0, "
     "update_rule='gated_delta' | 'linear' | 'gated' | 'delta', chunk_size=None)",
     "linear_attention(Q, K, V, Past, Decay if update_rule == 'gated' or update_rule == 'gated_delta' else None, "
     "Beta if update_rule == 'delta' or update_rule == 'gated_delta' else None, q_num_heads, kv_num_heads, scale)",
     "(Q.dtype, None)"},
    {"RNN(X, W, R, B=None, Lengths=None, H=None)", "recurrence(rnn_cell, (H,), None, ('Tanh',) * 2)", "(X.dtype,) * 2",
     kRecurrence},
    {"RotaryEmbedding(X, Cos, Sin, Positions=None, interleaved=0, num_heads=None, rotary_embedding_dim=0)",
     "rotary_embedding(X, Cos, Sin, Positions, interleaved=interleaved, heads=num_heads, depth=rotary_embedding_dim)"},

    // Quantisation
    {"ConvInteger(X, W, ZeroX=None, ZeroW=None, group=1, kernel_shape=None)",
     "convolved(offset(X, ZeroX), offset(W, None if ZeroW is None else along(ZeroW, W, 0)), None)", "i32", kWindow},
    {"DequantizeLinear(X, Scale, Zero=None, axis=1, block_size=0, output_dtype=0)",
     "typed(dequantize(X, Scale, Zero, axis=axis, block=block_size), Scale, chosen_dtype(output_dtype, Scale.dtype))",
     "chosen_dtype(output_dtype, Scale.dtype)"},
    {"DynamicQuantizeLinear(X)", "quantize_dynamically(X)", "(u8, f32, u8)"},
    {"MatMulInteger(A, B, ZeroA=None, ZeroB=None)", "integer_product(A, B, ZeroA, ZeroB)", "i32"},
    {"QLinearConv(X, ScaleX, ZeroX, W, ScaleW, ZeroW, ScaleY, ZeroY, B=None, group=1, kernel_shape=None)",
     "requantize(convolved(offset(X, ZeroX), offset(W, along(ZeroW, W, 0)), B), "
     "along(ScaleX * ScaleW / ScaleY, X, 1), ZeroY)",
     "ZeroY.dtype", kWindow},
    {"QLinearMatMul(A, ScaleA, ZeroA, B, ScaleB, ZeroB, ScaleY, ZeroY)",
     "requantize(integer_product(A, B, ZeroA, ZeroB), f32(per_row(ScaleA)) * ScaleB / per_row(ScaleY), per_row(ZeroY))",
     "ZeroY.dtype"},
    {"QuantizeLinear(X, Scale, Zero=None, axis=1, block_size=0, output_dtype=0, precision=0, saturate=1)",
     "quantize(X if precision == 0 else astype(X, dtype_numbered(precision)), Scale, "
     "astype(0, chosen_dtype(output_dtype, u8)) if Zero is None else Zero, axis=axis, block=block_size)",
     "chosen_dtype(output_dtype, u8) if Zero is None else Zero.dtype"},

    // Signals
    {"BlackmanWindow(size)", "cosine_window(0.42, 0.5, 0.08)", "dtype_numbered(output_datatype)", kCosineWindow},
    {"DFT(X, dft_length=None, axis=None, inverse=0, onesided=0)",
     "dft(X, dft_length, (-2 if opset >= 20 else 1) if axis is None else int(one(axis)), inverse, onesided)"},
    {"HammingWindow(size)", "cosine_window(25 / 46, 21 / 46, 0)", "dtype_numbered(output_datatype)", kCosineWindow},
    {"HannWindow(size)", "cosine_window(0.5, 0.5, 0)", "dtype_numbered(output_datatype)", kCosineWindow},
    {"STFT(X, frame_step, Window=None, frame_length=None, onesided=1)",
     "stft(X, int(one(frame_step)), Window, len(Window) if frame_length is None else int(one(frame_length)), "
     "onesided)"},

    // Other domains
    {"ai.onnx.ml.ArrayFeatureExtractor(X, Indices)", "take(X if X.ndim > 1 else X[None], ravel(Indices), axis=-1)"},
    {"ai.onnx.ml.Binarizer(X, threshold=0.0)", "astype(X > threshold, X.dtype)"},
    {"com.microsoft.BiasGelu(X, Bias)", "gelu(X + Bias)"},
    {"com.microsoft.FastGelu(X, Bias=None)", "gelu(plus(X, Bias), approximate='tanh')"},
    {"com.microsoft.Gelu(X)", "gelu(X)"},
    {"com.microsoft.QuickGelu(X, alpha=1.702)", "X * sigmoid(scaled(alpha, X))"},
    {"com.microsoft.SkipLayerNormalization(X, Skip, Scale, Shift=None, Bias=None, epsilon=1e-12)",
     "layer_norm(plus(X + Skip, Bias), Scale, Shift, eps=epsilon)"},
});

}  // namespace

std::span<const Operator> operators() { return kOperators; }

}  // namespace tjit::onnx
