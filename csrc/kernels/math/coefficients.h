/* Written by fit_coefficients.py. Polynomials run from the constant term up. */
#ifndef BW_KERNELS_MATH_COEFFICIENTS_H
#define BW_KERNELS_MATH_COEFFICIENTS_H

/* Each is the sum of its parts. The first is short enough for what uses it to be exact. */
static const float bw_ln2_f32[] = {0.69314575f, 1.4286068e-06f};
static const float bw_gelu_linear_f32[] = {1.5957718f, -2.667945e-06f};
static const float bw_gelu_cubic_f32[] = {0.071354814f, 2.3988325e-09f};

/* Likewise, but every part has a float's whole precision. */
static const float bw_half_pi_f32[] = {1.5707964f, -4.371139e-08f, -1.7151245e-15f};
static const float bw_third_f32[] = {0.33333334f, -9.934108e-09f};
static const float bw_log_2_f32[] = {0.6931472f, -1.9046542e-09f};
static const float bw_log2_e_f32[] = {1.442695f, 1.925963e-08f};
static const float bw_log10_e_f32[] = {0.4342945f, -1.010305e-08f};

/* (sin(r) / r - 1) / z, where z = r^2, on [0, 0.63]: error 3.9e-09 */
static const float bw_sin_p_f32[] = {-0.16666654f, 0.008332129f, -0.0001951044f};

/* (cos(r) - 1 + z / 2) / z^2, where z = r^2, on [0, 0.63]: error 1.1e-10 */
static const float bw_cos_p_f32[] = {0.041666646f, -0.0013887302f, 2.4430752e-05f};

/* (atan(t) / t - 1) / z, where z = t^2, on [0, 0.25]: error 5.1e-09 */
static const float bw_atan_p_f32[] = {-0.33333236f, 0.19994318f, -0.14176126f, 0.10165331f, -0.051413238f};

/* (sinh(a) / a - 1) / z, where z = a^2, on [0, 1]: error 5.6e-11 */
static const float bw_sinh_p_f32[] = {0.16666667f, 0.0083333505f, 0.00019836066f, 2.8174406e-06f};

/* (exp(r) - 1 - r - r^2 / 2) / r^3, on [-0.3468, 0.3468]: error 9.9e-11 */
static const float bw_precise_exp_p_f32[] = {0.16666667f, 0.04166646f, 0.008333275f, 0.0013935458f,
                                             0.00019913264f};

/* (exp(r) - 1 - r) / r^2, on [-0.3468, 0.3468]: error 1.3e-08 */
static const float bw_expm1_p_f32[] = {0.49999997f, 0.16666543f, 0.0416672f, 0.008366559f, 0.0013882496f};

/* (r coth(r) - 1) / z, where z = r^2, on [0, 0.0301]: error 2.2e-09 */
static const float bw_coth_p_f32[] = {0.3333325f, -0.022133833f};

/* (2 atanh(s) / s - 2) / z, where z = s^2, on [0, 0.0295]: error 8.1e-10 */
static const float bw_log_p_f32[] = {0.66666776f, 0.39977443f, 0.29874623f};

/* erf(a) / a - 1, as a function of a^2, on [0, 1]: error 1.2e-09 */
static const float bw_erf_near_p_f32[] = {0.12837917f,   -0.37612626f,    0.112836f,    -0.026854444f,
                                          0.0051895347f, -0.00080208346f, 7.889097e-05f};

/* erfc(a) exp(a^2), on [1, 4]: error 1.1e-08 */
static const float bw_erf_far_p_f32[] = {0.9935073f, 0.4132658f, 0.0033451784f};
static const float bw_erf_far_q_f32[] = {1.0f, 1.5063795f, 0.79149836f};

/* Phi(-a) exp(a^2 / 2), where Phi is the normal distribution function, on [0, 14.5]: error 5.9e-09 */
static const float bw_normal_tail_p_f32[] = {0.5f, 0.43830493f, 0.18324283f, 0.040635902f, 0.0041167336f};
static const float bw_normal_tail_q_f32[] = {1.0f,      1.6744949f,   1.2025344f,
                                             0.469491f, 0.101865545f, 0.010319f};

/* Each is the sum of its parts. The first is short enough for what uses it to be exact. */
static const double bw_ln2_f64[] = {0.6931471805601177, -1.7239444525614835e-13};
static const double bw_gelu_linear_f64[] = {1.595769121605727, 3.675065195634423e-15};
static const double bw_gelu_cubic_f64[] = {0.07135481627260025, -6.175149918155315e-19};

/* Likewise, but every part has a float's whole precision. */
static const double bw_half_pi_f64[] = {1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33};
static const double bw_third_f64[] = {0.3333333333333333, 1.850371707708594e-17};
static const double bw_log_2_f64[] = {0.6931471805599453, 2.3190468138462996e-17};
static const double bw_log2_e_f64[] = {1.4426950408889634, 2.0355273740931033e-17};
static const double bw_log10_e_f64[] = {0.4342944819032518, 1.098319650216765e-17};

/* (sin(r) / r - 1) / z, where z = r^2, on [0, 0.63]: error 4.0e-18 */
static const double bw_sin_p_f64[] = {-0.16666666666666627,    0.008333333333321213,
                                      -0.0001984126982880993,  2.7557313334730346e-06,
                                      -2.5050700655123833e-08, 1.5893385265584254e-10};

/* (cos(r) - 1 + z / 2) / z^2, where z = r^2, on [0, 0.63]: error 5.5e-20 */
static const double bw_cos_p_f64[] = {0.04166666666666659,   -0.0013888888888872498,
                                      2.480158728842747e-05, -2.7557314037545903e-07,
                                      2.087567925154686e-09, -1.135731082299534e-11};

/* (atan(t) / t - 1) / z, where z = t^2, on [0, 0.25]: error 3.9e-18 */
static const double bw_atan_p_f64[] = {-0.33333333333332993, 0.19999999999905607,   -0.14285714276587347,
                                       0.11111110667737047,  -0.09090896433926676,  0.07692076690560945,
                                       -0.0666383733821645,  0.05858469839924797,   -0.05122726396083157,
                                       0.04188428005320966,  -0.027464417697336194, 0.010136580373327092};

/* (sinh(a) / a - 1) / z, where z = a^2, on [0, 1]: error 9.4e-20 */
static const double bw_sinh_p_f64[] = {0.16666666666666669,  0.008333333333333139,   0.00019841269841437695,
                                       2.75573191553336e-06, 2.5052123399005525e-08, 1.605724031012141e-10,
                                       7.759313057611939e-13};

/* (exp(r) - 1 - r - r^2 / 2) / r^3, on [-0.3468, 0.3468]: error 5.5e-20 */
static const double bw_precise_exp_p_f64[] = {
    0.16666666666666685,    0.04166666666666669,    0.008333333333316692,   0.001388888888886911,
    0.00019841269897188666, 2.4801587357668574e-05, 2.7557234096019794e-06, 2.755724463881899e-07,
    2.511229195958144e-08,  2.09239483885774e-09};

/* ((2 atanh(s) / s - 2) / z - 2 / 3) / z, where z = s^2, on [0, 0.0295]: error 1.1e-20 */
static const double bw_precise_log_p_f64[] = {0.4000000000000229,  0.2857142857008235,  0.22222222523129545,
                                              0.18181784075757274, 0.15386771214775172, 0.1325648443155495,
                                              0.13199509317625194};

/* 2 atanh(s) / (s ln(2)), as a function of z = s^2, on [0, 0.0295]: error 4.3e-12 */
static const double bw_short_log2_p_f64[] = {2.8853900817902733, 0.9617966731046513, 0.5770836309563496,
                                             0.41166990932957603, 0.340783083582809};

/* (2^r - 1) / r, on [-0.5, 0.5]: error 4.7e-11 */
static const double bw_short_exp2_p_f64[] = {
    0.6931471807045718,    0.2402265106660831,     0.055504103658798716,  0.009618038126624961,
    0.0013333935136856786, 0.00015466757773434077, 1.5196139195294776e-05};

/* (exp(r) - 1 - r) / r^2, on [-0.3468, 0.3468]: error 2.6e-19 */
static const double bw_expm1_p_f64[] = {0.5,
                                        0.16666666666666677,
                                        0.041666666666666505,
                                        0.00833333333332164,
                                        0.0013888888888962706,
                                        0.0001984126988611706,
                                        2.4801587172094704e-05,
                                        2.755724420603275e-06,
                                        2.7557402838303357e-07,
                                        2.5109042618010472e-08,
                                        2.0875325497862885e-09};

/* (r coth(r) - 1) / z, where z = r^2, on [0, 0.0301]: error 8.6e-19 */
static const double bw_coth_p_f64[] = {0.33333333333333204, -0.022222222221606778, 0.0021164020222275907,
                                       -0.00021163392043801676, 2.118684134110266e-05};

/* (2 atanh(s) / s - 2) / z, where z = s^2, on [0, 0.0295]: error 1.3e-18 */
static const double bw_log_p_f64[] = {0.6666666666666735,  0.3999999999940695,  0.2857142874426925,
                                      0.22222198364561435, 0.18183575929284365, 0.15313735207954177,
                                      0.14799281546379428};

/* erf(a) / a - 1, as a function of a^2, on [0, 1]: error 7.1e-18 */
static const double bw_erf_near_p_f64[] = {
    0.12837916709551256,    -0.3761263890318355,    0.11283791670945251,    -0.026866170643275924,
    0.005223977607421407,   -0.0008548325989612396, 0.00012055295318339482, -1.4924744628002194e-05,
    1.6447517306246245e-06, -1.620917349122335e-07, 1.3722967392300392e-08, -7.801174904984827e-10};

/* erfc(a) exp(a^2), on [1, 6]: error 1.2e-18 */
static const double bw_erf_far_p_f64[] = {0.9999998869471902, 1.3906083040941513,  0.9495583720129843,
                                          0.3736213191640289, 0.08435576455550724, 0.00893131460110529};
static const double bw_erf_far_q_f64[] = {1.0,
                                          2.5189862802156426,
                                          2.791935995792701,
                                          1.757231077871778,
                                          0.670201220242587,
                                          0.14951279567772902,
                                          0.015830465374851624};

/* Phi(-a) exp(a^2 / 2), where Phi is the normal distribution function, on [0, 38.7]: error 4.7e-17 */
static const double bw_normal_tail_p_f64[] = {
    0.49999999999999994,    0.7753035293527596,    0.5946827211720761,   0.2897964102687353,
    0.09791175040614612,    0.023688718425172083,  0.004103727878887084, 0.000492557963946875,
    3.7454771758222505e-05, 1.3950038187404598e-06};
static const double bw_normal_tail_q_f64[] = {1.0,
                                              2.3484916195083723,
                                              2.5631906467251837,
                                              1.7164387744625782,
                                              0.7833565766469318,
                                              0.25552710036420406,
                                              0.06060647802180421,
                                              0.010380405511466507,
                                              0.0012381564755362218,
                                              9.388518990689781e-05,
                                              3.4967560152832825e-06};

#endif
