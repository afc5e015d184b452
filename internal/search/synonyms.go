package search

import "strings"

// synonyms maps a term to the others that tool authors use for the same thing,
// in English, Chinese and Japanese.
var synonyms = relate(
	"get fetch retrieve obtain read 获取 读取 取得 獲取 讀取 読み 読む",
	"search find query lookup discover 搜索 查询 查找 検索 搜尋 查詢",
	"list enumerate 列表 列出 一覧 リスト",
	"show display view 显示 查看 表示",
	"create make new add generate 创建 添加 生成 作成 追加 新建 建立 創建",
	"update edit modify change 更新 编辑 修改 編集 変更",
	"delete remove erase 删除 削除 刪除",
	"write save store 写入 保存 寫入 書き",
	"run execute invoke 运行 执行 実行",
	"start launch begin 启动 起動",
	"stop cancel kill terminate 停止 取消",
	"send post 发送 送信 發送 送る",
	"convert transform 转换 変換",
	"calculate compute 计算 計算",
	"check verify validate 检查 验证 確認",
	"copy duplicate clone 复制",
	"analyze analysis analytics 分析",
	"summary summarize 摘要 总结 要約",
	"recommend suggest 推荐", "translate 翻译 翻訳 翻譯", "download 下载 下載 ダウンロード", "upload 上传 上傳 アップロード", "buy purchase shop 购买 購入",

	"directory folder dir 目录 目錄 フォルダ フォルダー ディレクトリ",
	"image picture photo 图片 图像 画像 圖片 照片 写真",
	"chart graph plot diagram 图表 グラフ チャート",
	"document doc 文档 文書 ドキュメント",
	"email mail 邮件 郵件 メール",
	"database db 据库 データベース",
	"website site webpage 网站 网页 網頁 サイト",
	"url link 链接 リンク",
	"issue ticket bug",
	"latest recent newest 最新",
	"popular trending hot 热门 人気",
	"price cost 价格 価格",
	"location place 位置 地点 場所",
	"trip travel 旅行 旅游",
	"movie film 电影 映画",
	"music song 音乐 音楽",
	"file 文件 檔案 ファイル", "data 数据 資料 データ", "user 用户 ユーザー", "message 消息 メッセージ", "comment 评论 コメント",
	"screenshot 截图 截屏 スクリーンショット", "browser 浏览 ブラウザ", "table 表格 テーブル", "text 文本 テキスト",
	"flight 航班 机票 フライト", "hotel 酒店 ホテル", "train 火车 列車 電車", "recipe 菜谱 食谱 レシピ", "meeting 会议 会議",
	"repository repo 仓库 リポジトリ", "schedule 日程 予定 スケジュール", "article 文章 記事", "video 视频 動画",
	"time 时间 時間", "date 日期 日付", "calendar 日历 カレンダー", "weather 天气 天気 天氣", "news 新闻 新聞 ニュース", "map 地图 地図",
	"address 地址 住所", "route 路线 経路", "city 城市 都市", "stock 股票 株価", "code 代码 コード", "task 任务 タスク",
)

// fillers are the terms with which people ask for anything. They are rare in
// descriptions of tools, and so would otherwise count for a great deal.
var fillers = queryTerms(
	"please help need want would could like tell give provide let know try able possible assist looking interested " +
		"thanks hi hello hey really also good great best specific specifically particular various certain " +
		"use using way something anything someone things information details regarding related based including ll ve re",
)

func relate(groups ...string) map[string][]string {
	related := map[string][]string{}
	for _, group := range groups {
		var terms []string
		for word := range strings.FieldsSeq(group) {
			terms = append(terms, termOf(word))
		}
		for _, term := range terms {
			for _, other := range terms {
				if other != term {
					related[term] = append(related[term], other)
				}
			}
		}
	}
	return related
}
